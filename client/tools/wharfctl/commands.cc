#include "client/tools/wharfctl/commands.h"

#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/tools/wharfctl/render.h"
#include "proto/credentials/credentials.h"
#include "proto/text/printable.h"
#include "transport/os/files/files.h"
#include "wharf/control.h"

namespace wharf::ctl {
namespace {

// The daemon has a lower limit; this one only keeps an endless file out of memory.
constexpr size_t kMaxFileBytes = size_t{1} << 20;

template <typename Reply>
Output Show(const Arguments& arguments, absl::StatusOr<Reply> (ControlClient::*query)() const) {
  const absl::StatusOr<Reply> reply = (ControlClient(arguments.runtime_dir).*query)();
  if (!reply.ok()) {
    return reply.status();
  }
  return arguments.json ? ToJson(*reply) : ToText(*reply);
}

Output Change(const Arguments& arguments, v1::ChangePolicyRequest& request) {
  request.set_validate_only(arguments.dry_run);
  if (arguments.if_revision) {
    request.set_expected_revision(*arguments.if_revision);
  }
  const absl::StatusOr<v1::PolicyRevision> reply =
      ControlClient(arguments.runtime_dir).ChangePolicy(request);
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
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

}  // namespace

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
  absl::StatusOr<v1::PolicyState> state = ControlClient(arguments.runtime_dir).GetPolicy();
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

Output WriteCredentials(const Arguments& arguments) {
  const absl::StatusOr<Credentials> credentials = CreateCredentials();
  if (!credentials.ok()) {
    return credentials.status();
  }
  struct File {
    std::filesystem::path path;
    const std::string& pem;
    mode_t mode;
  };
  const std::filesystem::path directory = arguments.path;
  const std::array files = {File{directory / kPrivateKeyFile, credentials->private_key_pem, 0600},
                            File{directory / kCertificateFile, credentials->certificate_pem, 0644},
                            File{directory / kCaFile, credentials->ca_pem, 0644}};
  for (const File& file : files) {
    if (std::filesystem::exists(file.path)) {
      return absl::AlreadyExistsError(absl::StrCat(
          file.path.native(), " already exists; new credentials would be another cluster's, ",
          "so choose another directory or remove the old ones first"));
    }
  }
  absl::Status status = MakeDirectory(directory, 0700);
  for (const File& file : files) {
    status = status.ok() ? CreateFile(file.path, file.pem, file.mode) : status;
  }
  if (!status.ok()) {
    return status;
  }
  return absl::StrCat("Created credentials in ", arguments.path,
                      ". Copy the directory to each node, and name it in node.credentials.\n");
}

}  // namespace wharf::ctl
