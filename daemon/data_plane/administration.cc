// The operator's requests about clients and their endpoints.
#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/data_plane/data_plane.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/grants.h"
#include "proto/address.h"
#include "proto/status.h"

namespace wharf::daemon {
namespace {

using Action = wire::Order::Action;

constexpr Duration kListPatience = std::chrono::seconds(1);
constexpr Duration kOrderPatience = std::chrono::seconds(4);
// Together these keep a reply under gRPC's usual limit of 4 MiB.
constexpr size_t kMaxListedChannels = 4096;
constexpr size_t kMaxListedEndpoints = 100'000;

absl::Status NoSuchClient(uint64_t id) {
  return absl::NotFoundError(absl::StrCat("there is no client ", id, "; see `wharfctl clients`"));
}

absl::Status NoSuchEndpoint() {
  return absl::NotFoundError("there is no such endpoint now; see `wharfctl endpoints`");
}

Channel* FindBound(Node& node, ChannelId id) {
  Channel* channel = node.switchboard().Find(id);
  return channel != nullptr && channel->peer_id != 0 ? channel : nullptr;
}

ChannelReport Describe(const Channel& channel) {
  const Client& client = channel.worker->client();
  const Link& link = *channel.link;
  return {
      .id = channel.id,
      .client = client.id,
      .pid = static_cast<uint32_t>(client.identity.pid),
      .tenant = client.identity.tenant,
      .traffic_class = link.traffic_class(),
      .transport = link.transport(),
      .peer = Address{link.peer().address, "", channel.peer_worker}.ToString(),
      .peer_tenant = channel.peer_tenant,
  };
}

std::optional<Orders::Outcome> OutcomeBy(Orders::Ticket& ticket, TimePoint deadline) {
  return ticket.outcome.wait_until(deadline) == std::future_status::ready
             ? std::optional(ticket.outcome.get())
             : std::nullopt;
}

// Has the worker close or move endpoints, and returns how many.
absl::StatusOr<uint64_t> CarryOut(Engine& engine, Action action, EndpointChoice choice,
                                  const std::string& traffic_class = "") {
  auto ticket = engine.Call([&](Node& node) -> absl::StatusOr<Orders::Ticket> {
    const Channel* channel = FindBound(node, choice.channel);
    if (channel == nullptr) {
      return NoSuchEndpoint();
    }
    try {
      if (action == Action::kMove) {
        CheckGranted(node.policy(), channel->worker->client().identity.tenant, traffic_class,
                     channel->peer_tenant);
      }
    } catch (const Failure& failure) {
      return absl::FailedPreconditionError(failure.what());
    }
    return node.orders().Give(*channel, action, choice.endpoint, traffic_class);
  });
  if (!ticket.ok()) {
    return ticket.status();
  }
  const std::optional<Orders::Outcome> outcome = OutcomeBy(*ticket, Clock::now() + kOrderPatience);
  engine.Call([&](Node& node) { node.orders().Forget(*ticket); });
  if (!outcome) {
    return absl::FailedPreconditionError(absl::StrCat(
        "this is not done yet: it waits for the workers' progress, or for its turn in the class, ",
        "and goes on unless the channel closes. Closing all of channel ", choice.channel,
        " waits for nothing"));
  }
  switch (outcome->status) {
    case WHARF_OK:
      return outcome->count;
    case WHARF_ERR_BAD_ENDPOINT:
      return NoSuchEndpoint();
    case WHARF_ERR_INVALID_ARGUMENT:
      return absl::FailedPreconditionError(
          "a paired endpoint belongs to its channel: it cannot move, and closes only with that");
    case WHARF_ERR_BUSY:
      return absl::AbortedError("an endpoint is opening, closing or moving; try again");
    default:
      return absl::FailedPreconditionError(absl::StrCat(
          outcome->count, " moved, and then one did not: ", StatusString(outcome->status)));
  }
}

}  // namespace

absl::StatusOr<ChannelReports> DataPlane::ListEndpoints(uint64_t client) {
  ChannelReports reports;
  std::vector<Orders::Ticket> tickets;
  absl::Status asked = engine_->Call([&](Node& node) {
    const Registry& registry = node.registry();
    if (client != 0 && registry.FindClient(client) == nullptr) {
      return NoSuchClient(client);
    }
    for (const uint64_t owner : client != 0 ? std::vector{client} : registry.client_ids()) {
      for (const uint64_t worker : registry.GetClient(owner).workers) {
        for (const ChannelId id : registry.GetWorker(worker).channels) {
          if (tickets.size() == kMaxListedChannels) {
            ++reports.omitted;
          } else if (const Channel* channel = FindBound(node, id)) {
            reports.channels.push_back(Describe(*channel));
            tickets.push_back(node.orders().Give(*channel, Action::kList));
          }
        }
      }
    }
    return absl::OkStatus();
  });
  if (!asked.ok()) {
    return asked;
  }

  const TimePoint deadline = Clock::now() + kListPatience;
  size_t room = kMaxListedEndpoints;
  for (size_t i = 0; i < tickets.size(); ++i) {
    if (std::optional<Orders::Outcome> outcome = OutcomeBy(tickets[i], deadline)) {
      ChannelReport& report = reports.channels[i];
      report.answered = true;
      report.endpoint_count = outcome->count;
      report.endpoints = std::move(outcome->endpoints);
      report.endpoints.resize(std::min(report.endpoints.size(), room));
      room -= report.endpoints.size();
    }
  }
  engine_->Call([&](Node& node) {
    for (const Orders::Ticket& ticket : tickets) {
      node.orders().Forget(ticket);
    }
  });
  std::erase_if(reports.channels, [](const ChannelReport& report) {
    return report.answered && report.endpoint_count == 0;
  });
  return reports;
}

absl::Status DataPlane::CloseEndpoints(EndpointChoice choice) {
  if (choice.endpoint != 0) {
    return CarryOut(*engine_, Action::kClose, choice).status();
  }
  return engine_->Call([&](Node& node) {
    Channel* channel = FindBound(node, choice.channel);
    if (channel == nullptr) {
      return NoSuchEndpoint();
    }
    node.switchboard().Close(*channel, WHARF_ERR_EVICTED);
    return absl::OkStatus();
  });
}

absl::StatusOr<uint64_t> DataPlane::MoveEndpoints(EndpointChoice choice,
                                                  const std::string& traffic_class) {
  if (!IsValidName(traffic_class)) {
    return absl::InvalidArgumentError("that is not the name of a class");
  }
  return CarryOut(*engine_, Action::kMove, choice, traffic_class);
}

absl::Status DataPlane::EvictClient(uint64_t client) {
  return engine_->Call([&](Node& node) {
    Client* found = node.registry().FindClient(client);
    if (found == nullptr) {
      return NoSuchClient(client);
    }
    node.registry().Evict(*found);
    return absl::OkStatus();
  });
}

}  // namespace wharf::daemon
