#include "client/tools/wharfctl/commands.h"

#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/tools/wharfctl/render.h"
#include "proto/text/printable.h"
#include "transport/os/files/files.h"
#include "wharf/control.h"

namespace wharf::ctl {
namespace {

// The daemon has a lower limit; this one only keeps an endless file out of memory.
constexpr size_t kMaxFileBytes = size_t{1} << 20;

template <typename Reply>
Output Render(const Arguments& arguments, const absl::StatusOr<Reply>& reply) {
  if (!reply.ok()) {
    return reply.status();
  }
  return arguments.json ? ToJson(*reply) : ToText(*reply);
}

template <typename Reply>
Output Show(const Arguments& arguments, absl::StatusOr<Reply> (ControlClient::*query)() const) {
  return Render(arguments, (ClientFor(arguments).*query)());
}

Output Confirm(const Arguments& arguments, const absl::Status& status, const char* text) {
  if (!status.ok()) {
    return status;
  }
  return arguments.json ? ToJson(v1::Done()) : text;
}

absl::StatusOr<v1::EndpointChoice> ParseChoice(const std::string& text) {
  const size_t colon = text.find(':');
  uint32_t channel = 0;
  uint64_t endpoint = 0;
  if (!absl::SimpleAtoi(text.substr(0, colon), &channel) ||
      (colon != std::string::npos &&
       (!absl::SimpleAtoi(text.substr(colon + 1), &endpoint) || endpoint == 0))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", Printable(text),
        "\" is not an ID of `wharfctl endpoints`, such as 7:1, or 7 for all of that channel"));
  }
  v1::EndpointChoice choice;
  choice.set_channel(channel);
  choice.set_endpoint(endpoint);
  return choice;
}

Output Change(const Arguments& arguments, v1::ChangePolicyRequest& request) {
  request.set_validate_only(arguments.dry_run);
  if (arguments.if_revision) {
    request.set_expected_revision(*arguments.if_revision);
  }
  const absl::StatusOr<v1::PolicyRevision> reply = ClientFor(arguments).ChangePolicy(request);
  if (absl::IsDeadlineExceeded(reply.status()) && !arguments.dry_run) {
    return absl::DeadlineExceededError(absl::StrCat(
        reply.status().message(), ". The change may still be made: see `wharfctl policy history`"));
  }
  if (!reply.ok()) {
    return reply.status();
  }
  if (arguments.json) {
    return ToJson(*reply);
  }
  return absl::StrCat(ToText(reply->differences(), "BEFORE", "AFTER"),
                      arguments.dry_run ? "Dry run: nothing was changed. " : "", "Revision ",
                      reply->revision(), " is in force.\n");
}

// Takes a value as the config file spells it too, in quotes.
std::string Unquoted(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const bool quoted =
      text.size() >= 2 && text.front() == '"' && text.find('"', 1) == text.size() - 1;
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

}  // namespace

ControlClient ClientFor(const Arguments& arguments, std::chrono::seconds timeout) {
  return arguments.remote
             ? ControlClient::Remote(*arguments.remote, arguments.credentials_dir, timeout)
             : ControlClient(arguments.runtime_dir, timeout);
}

Output ShowStatus(const Arguments& arguments) { return Show(arguments, &ControlClient::GetStatus); }

Output ShowDevices(const Arguments& arguments) {
  return Show(arguments, &ControlClient::ListDevices);
}

Output ShowClients(const Arguments& arguments) {
  return Show(arguments, &ControlClient::ListClients);
}

Output ShowPeers(const Arguments& arguments) { return Show(arguments, &ControlClient::ListPeers); }

Output ShowLanes(const Arguments& arguments) { return Show(arguments, &ControlClient::ListLanes); }

Output ShowStats(const Arguments& arguments) { return Show(arguments, &ControlClient::GetStats); }

Output ShowAhCache(const Arguments& arguments) {
  return Show(arguments, &ControlClient::ListAddressHandles);
}

Output FlushAhCache(const Arguments& arguments) {
  return Show(arguments, &ControlClient::FlushAddressHandles);
}

Output ShowTenants(const Arguments& arguments) {
  return Show(arguments, &ControlClient::ListTenants);
}

Output ShowEndpoints(const Arguments& arguments) {
  return Render(arguments, ClientFor(arguments).ListEndpoints(arguments.client));
}

Output WatchEvents(const Arguments& arguments) {
  const absl::Status ended = ClientFor(arguments).Watch([&](const v1::Event& event) {
    return static_cast<bool>(std::cout << (arguments.json ? ToJson(event) : ToText(event))
                                       << std::flush);
  });
  return ended.ok() ? Output("") : Output(ended);
}

Output EvictClient(const Arguments& arguments) {
  return Confirm(arguments, ClientFor(arguments).EvictClient(arguments.client), "Evicted.\n");
}

Output CloseEndpoints(const Arguments& arguments) {
  const absl::StatusOr<v1::EndpointChoice> choice = ParseChoice(arguments.endpoints);
  return Confirm(arguments,
                 choice.ok() ? ClientFor(arguments).CloseEndpoints(*choice) : choice.status(),
                 "Closed.\n");
}

Output MoveEndpoints(const Arguments& arguments) {
  const absl::StatusOr<v1::EndpointChoice> choice = ParseChoice(arguments.endpoints);
  if (!choice.ok()) {
    return choice.status();
  }
  return Render(arguments,
                ClientFor(arguments).MoveEndpoints(*choice, Printable(arguments.traffic_class)));
}

Output ShowPolicy(const Arguments& arguments) { return Show(arguments, &ControlClient::GetPolicy); }

Output ShowPolicyHistory(const Arguments& arguments) {
  return Show(arguments, &ControlClient::GetPolicyHistory);
}

Output DiffPolicy(const Arguments& arguments) {
  if (!arguments.path.empty()) {
    Arguments trial = arguments;
    trial.dry_run = true;
    return ApplyPolicy(trial);
  }
  absl::StatusOr<v1::PolicyState> state = ClientFor(arguments).GetPolicy();
  if (!state.ok()) {
    return state.status();
  }
  return arguments.json ? ToJson(*state) : ToText(state->overrides(), "FILE", "LIVE");
}

Output SetPolicy(const Arguments& arguments) {
  v1::ChangePolicyRequest request;
  for (const std::string& raw : arguments.words) {
    const std::string word = Printable(raw);
    const size_t equals = word.find('=');
    if (equals == std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", word, "\" is not KEY=VALUE, such as qos.classes.gold.dscp=46"));
    }
    v1::Setting& setting = *request.mutable_edit()->add_set();
    setting.set_key(std::string(absl::StripAsciiWhitespace(word.substr(0, equals))));
    setting.set_value(Unquoted(word.substr(equals + 1)));
  }
  return Change(arguments, request);
}

Output UnsetPolicy(const Arguments& arguments) {
  v1::ChangePolicyRequest request;
  for (const std::string& key : arguments.words) {
    request.mutable_edit()->add_unset(Printable(key));
  }
  return Change(arguments, request);
}

Output ApplyPolicy(const Arguments& arguments) {
  absl::StatusOr<std::string> toml = ReadFile(arguments.path, kMaxFileBytes);
  if (!toml.ok()) {
    return toml.status();
  }
  v1::ChangePolicyRequest request;
  request.mutable_apply()->set_toml(*std::move(toml));
  request.mutable_apply()->set_file_name(Printable(arguments.path));
  return Change(arguments, request);
}

Output RollBackPolicy(const Arguments& arguments) {
  v1::ChangePolicyRequest request;
  v1::ChangePolicyRequest::Rollback& rollback = *request.mutable_rollback();
  if (arguments.revision) {
    rollback.set_revision(*arguments.revision);
  }
  return Change(arguments, request);
}

}  // namespace wharf::ctl
