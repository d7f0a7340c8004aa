// All that one daemon leaves to the next. It holds no pointer and no key of this node's NIC. The
// members mean what those of the engine's objects of the same names do.
#ifndef WHARF_DAEMON_HANDOVER_STATE_H_
#define WHARF_DAEMON_HANDOVER_STATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "proto/attach_records.h"
#include "proto/credit.h"
#include "proto/link_records.h"
#include "proto/version.h"
#include "transport/shm/duplex.h"

namespace wharf::daemon::saved {

// A daemon writes the highest, and reads them all. A change to this file, to a segment or to a
// record makes a new version.
inline constexpr VersionRange kVersions{.min = 1, .max = 1};

// A position in one of State's lists, and one among the descriptors that come with it.
using Index = uint32_t;
using Descriptor = uint32_t;

struct Charge {
  std::string tenant;  // Empty if nothing is charged.
  uint8_t resource = 0;
  uint64_t amount = 0;

  static auto Fields(auto& s) { return std::tie(s.tenant, s.resource, s.amount); }
};

struct Client {
  uint64_t id = 0;
  int32_t pid = 0;
  uint32_t uid = 0;
  std::optional<std::pair<uint64_t, uint64_t>> pid_namespace;
  std::string tenant;
  std::string command;
  std::optional<Descriptor> connection;  // Absent if only a transfer still holds it.
  std::optional<Descriptor> process;
  Charge handles;

  static auto Fields(auto& s) {
    return std::tie(s.id, s.pid, s.uid, s.pid_namespace, s.tenant, s.command, s.connection,
                    s.process, s.handles);
  }
};

struct Rings {
  Descriptor memfd = 0;
  std::optional<Descriptor> doorbell;
  wire::TakeRings::Answer sides{};
  Charge descriptors;

  static auto Fields(auto& s) { return std::tie(s.memfd, s.doorbell, s.sides, s.descriptors); }
};

struct Worker {
  uint64_t id = 0;
  Index client = 0;
  Descriptor memfd = 0;
  Descriptor doorbell_socket = 0;
  Descriptor doorbell_event = 0;
  std::optional<Descriptor> connection;  // Absent if it has ended.
  Duplex::Position position{};
  std::string backlog;
  std::vector<std::string> class_slots;
  std::vector<std::pair<std::string, uint64_t>> listeners;
  std::vector<std::pair<ChannelId, Rings>> orphaned_rings;
  uint32_t resolves_pending = 0;
  Charge endpoint_lease;

  static auto Fields(auto& s) {
    return std::tie(s.id, s.client, s.memfd, s.doorbell_socket, s.doorbell_event, s.connection,
                    s.position, s.backlog, s.class_slots, s.listeners, s.orphaned_rings,
                    s.resolves_pending, s.endpoint_lease);
  }
};

struct Region {
  uint64_t id = 0;
  uint64_t client_id = 0;
  bool removed = false;
  std::optional<Descriptor> file;  // A memfd, or a GPU's dma-buf.
  std::optional<wire::GpuPages> gpu;
  std::vector<Charge> charges;
  std::vector<uint64_t> mapped_by;

  static auto Fields(auto& s) {
    return std::tie(s.id, s.client_id, s.removed, s.file, s.gpu, s.charges, s.mapped_by);
  }
};

struct Range {
  Index region = 0;
  uint64_t offset = 0;
  uint64_t length = 0;

  static auto Fields(auto& s) { return std::tie(s.region, s.offset, s.length); }
};

struct Window {
  std::optional<wire::WindowKey> key;  // Absent once revoked.
  Range range;
  uint32_t rights = 0;
  std::vector<uint64_t> mapped_by;
  std::optional<std::pair<uint64_t, uint64_t>> revoker;

  static auto Fields(auto& s) { return std::tie(s.key, s.range, s.rights, s.mapped_by, s.revoker); }
};

struct Straggler {
  uint64_t worker = 0;
  uint64_t access = 0;
  Index window = 0;

  static auto Fields(auto& s) { return std::tie(s.worker, s.access, s.window); }
};

struct Transfer {
  Index channel = 0;
  Range range;
  wire::RequestId request = 0;
  uint64_t landed = 0;
  uint64_t in_flight = 0;
  int32_t error = 0;

  static auto Fields(auto& s) {
    return std::tie(s.channel, s.range, s.request, s.landed, s.in_flight, s.error);
  }
};

struct Source {
  Transfer transfer;
  wire::Target target{};
  bool to_sink = false;
  std::optional<Index> window;
  uint64_t offered = 0;

  static auto Fields(auto& s) {
    return std::tie(s.transfer, s.target, s.to_sink, s.window, s.offered);
  }
};

struct Channel {
  ChannelId id = 0;
  ChannelId peer_id = 0;
  std::optional<Index> link;  // Absent once closed.
  Index worker = 0;
  uint64_t send_credit = 0;
  uint64_t message_credit = 0;
  CreditWindow::Amounts receive_window{};
  uint32_t requests = 0;
  uint64_t peer_worker = 0;
  std::string peer_tenant;
  Charge charge;
  std::optional<Rings> rings;
  bool has_rings = false;
  uint64_t client_sharing_memory = 0;
  int32_t close_status = 0;
  std::string close_cause;

  static auto Fields(auto& s) {
    return std::tie(s.id, s.peer_id, s.link, s.worker, s.send_credit, s.message_credit,
                    s.receive_window, s.requests, s.peer_worker, s.peer_tenant, s.charge, s.rings,
                    s.has_rings, s.client_sharing_memory, s.close_status, s.close_cause);
  }
};

// What an open channel has waiting.
struct Flow {
  Index channel = 0;
  std::string records;
  std::vector<Index> sources;
  std::vector<Index> sinks;

  static auto Fields(auto& s) { return std::tie(s.channel, s.records, s.sources, s.sinks); }
};

struct OutgoingChunk {
  Index source = 0;
  uint64_t offset = 0;  // In the source.
  uint64_t length = 0;
  uint64_t offer_end = 0;

  static auto Fields(auto& s) { return std::tie(s.source, s.offset, s.length, s.offer_end); }
};

struct IncomingChunk {
  wire::Offer offer{};
  int32_t status = 0;
  std::optional<Index> window;
  std::optional<Index> sink;

  static auto Fields(auto& s) { return std::tie(s.offer, s.status, s.window, s.sink); }
};

struct Link {
  uint64_t node_id = 0;
  std::string node_name;
  std::string address;
  std::string traffic_class;
  uint64_t id = 0;
  uint64_t peer_link_id = 0;
  std::string unacknowledged;
  uint64_t acknowledged = 0;
  uint64_t received = 0;
  std::string partial_record;
  uint32_t epoch = 0;
  uint64_t secret = 0;
  std::string transport;
  bool pulls = false;
  uint64_t first_outgoing = 0;
  std::vector<OutgoingChunk> outgoing;
  uint64_t first_incoming = 0;
  std::vector<IncomingChunk> incoming;

  static auto Fields(auto& s) {
    return std::tie(s.node_id, s.node_name, s.address, s.traffic_class, s.id, s.peer_link_id,
                    s.unacknowledged, s.acknowledged, s.received, s.partial_record, s.epoch,
                    s.secret, s.transport, s.pulls, s.first_outgoing, s.outgoing, s.first_incoming,
                    s.incoming);
  }
};

struct LookUp {
  uint64_t id = 0;
  uint64_t worker = 0;
  uint64_t request = 0;
  std::string address;
  std::string traffic_class;
  std::optional<Index> link;  // Absent while its node is being dialled.
  bool answered = false;

  static auto Fields(auto& s) {
    return std::tie(s.id, s.worker, s.request, s.address, s.traffic_class, s.link, s.answered);
  }
};

struct Session {
  Descriptor socket = 0;
  std::string tenant;
  uint64_t client = 0;
  uint64_t worker = 0;
  std::vector<Charge> charges;

  static auto Fields(auto& s) {
    return std::tie(s.socket, s.tenant, s.client, s.worker, s.charges);
  }
};

struct LastIds {
  uint64_t client = 0;
  ChannelId channel = 0;
  uint64_t lookup = 0;
  uint64_t order = 0;

  static auto Fields(auto& s) { return std::tie(s.client, s.channel, s.lookup, s.order); }
};

// Who the daemon is to its peers.
struct Identity {
  uint64_t node_id = 0;
  std::string address;
  uint32_t epoch = 0;

  static auto Fields(auto& s) { return std::tie(s.node_id, s.address, s.epoch); }
};

struct State {
  Identity identity;
  LastIds last_ids;
  std::vector<Client> clients;
  std::vector<Worker> workers;
  std::vector<Region> regions;
  std::vector<Window> windows;
  std::vector<Straggler> stragglers;
  std::vector<Link> links;
  std::vector<std::pair<std::string, uint64_t>> nodes;
  std::vector<Channel> channels;
  std::vector<Source> sources;
  std::vector<Transfer> sinks;
  std::vector<Flow> flows;
  std::vector<LookUp> lookups;
  std::vector<std::pair<std::string, Descriptor>> doors;  // By tenant.
  std::vector<Session> sessions;

  static auto Fields(auto& s) {
    return std::tie(s.identity, s.last_ids, s.clients, s.workers, s.regions, s.windows,
                    s.stragglers, s.links, s.nodes, s.channels, s.sources, s.sinks, s.flows,
                    s.lookups, s.doors, s.sessions);
  }
};

// What a running daemon shows its successor first, so that the slow work costs no pause.
struct Preview {
  Identity identity;
  std::string state_dir;
  Descriptor runtime_lock = 0;
  Descriptor state_lock = 0;
  Descriptor handover_listener = 0;
  std::vector<Region> regions;

  static auto Fields(auto& s) {
    return std::tie(s.identity, s.state_dir, s.runtime_lock, s.state_lock, s.handover_listener,
                    s.regions);
  }
};

}  // namespace wharf::daemon::saved

#endif  // WHARF_DAEMON_HANDOVER_STATE_H_
