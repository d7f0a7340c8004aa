#include "daemon/data_plane/session.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/data_plane/members.h"
#include "daemon/engine/engine.h"
#include "proto/attach_records.h"
#include "proto/status.h"
#include "spdlog/spdlog.h"
#include "transport/os/unix_socket.h"
#include "transport/shm/memfd.h"

namespace wharf::daemon {
namespace {

constexpr size_t kMaxRequestBytes = 512;
constexpr long kMaxRefusing = 32;
// The daemon's: a connection and a pidfd; a connection, a memfd and a doorbell's two.
constexpr uint64_t kDescriptorsPerClient = 2;
constexpr uint64_t kDescriptorsPerWorker = 4;

ClientIdentity Identify(int socket, const std::string& tenant,
                        const std::vector<Fd>& pid_namespace) {
  const ucred peer = PeerOf(socket);
  ClientIdentity identity;
  identity.pid = peer.pid;
  identity.uid = peer.uid;
  identity.tenant = tenant;
  std::getline(std::ifstream(absl::StrCat("/proc/", peer.pid, "/comm")), identity.command);
  // Only a process that can see into a namespace can open it.
  if (struct stat file{}; !pid_namespace.empty() && fstat(pid_namespace[0].get(), &file) == 0) {
    identity.pid_namespace.emplace(file.st_dev, file.st_ino);
  }
  return identity;
}

uint64_t WorkerIdOf(const wire::CreateWorker& request) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(request.secret.data()), sizeof request.secret,
         digest.data());
  return CopyOut<uint64_t>(std::as_bytes(std::span(digest)));
}

Fd& OnlyDescriptor(std::vector<Fd>& fds) {
  if (fds.size() != 1) {
    throw Failure(WHARF_ERR_LIMIT, "no memfd arrived; wharfd may be out of descriptors");
  }
  return fds[0];
}

Channel& GetChannel(Node& node, uint64_t worker, uint64_t id) {
  Channel* channel =
      node.switchboard().Find(node.registry().GetWorker(worker), static_cast<ChannelId>(id));
  if (channel == nullptr) {
    throw Failure(WHARF_ERR_PEER_EXITED, StatusString(WHARF_ERR_PEER_EXITED));
  }
  return *channel;
}

}  // namespace

Session::Session(const SessionServices& services, Fd socket, std::shared_ptr<Account> account)
    : services_(services),
      account_(std::move(account)),
      socket_(std::make_shared<const Fd>(std::move(socket))) {}

std::unique_ptr<Session> Session::OfClient(const SessionServices& services, Fd socket,
                                           const std::string& tenant) {
  auto session =
      std::make_unique<Session>(services, std::move(socket), services.ledger->Open(tenant));
  try {
    session->account_->CountSetUp();
    session->charges_.emplace_back(session->account_, Resource::kDescriptors,
                                   kDescriptorsPerClient);
  } catch (const Failure& failure) {
    if (services.refusing.use_count() > kMaxRefusing) {
      return nullptr;
    }
    session->refusal_ = failure;
    session->refusing_ = services.refusing;
  }
  return session;
}

bool Session::ServeRequest() {
  std::array<std::byte, kMaxRequestBytes> packet{};
  std::vector<Fd> fds;
  const ssize_t length = ReceivePacket(socket(), packet, fds);
  if (length <= 0) {
    return length < 0 && errno == EAGAIN;
  }
  try {
    Dispatch(Record::First(Bytes(packet).first(static_cast<size_t>(length))), fds);
  } catch (const Failure& failure) {
    Send(MakeRecord(0, wire::Refusal{failure.status()}, ErrorText(failure.what())), {});
  } catch (const ProtocolViolation& violation) {
    spdlog::warn("dropping a connection of client {}: {}", client_, violation.what());
    Send(MakeRecord(0, wire::Refusal{WHARF_ERR_PROTOCOL}, ErrorText(violation.what())), {});
    broken_ = true;
  }
  return !broken_;
}

void Session::End() {
  if (client_ == 0) {
    return;
  }
  services_.engine->Call([this](Node& node) {
    if (worker_ == 0) {
      node.RemoveClient(client_);
    } else if (const std::shared_ptr<Worker> worker = node.registry().FindWorker(worker_)) {
      worker->Finish();
    }
  });
}

template <typename Body>
void Session::Answer(const Body& body, std::span<const int> fds, Bytes payload) {
  Send(MakeRecord(0, body, payload, RecordType::kAnswer), fds);
}

void Session::Send(const OutgoingRecord& record, std::span<const int> fds) {
  std::vector<std::byte> packet(record.header.length);
  record.WriteTo(packet.data());
  // A client reads each answer before it asks again, so there is room.
  broken_ |= !SendPacket(socket(), packet, fds);
}

void Session::Dispatch(const Record& request, std::vector<Fd>& fds) {
  Require((request.type() == RecordType::kHello) == (client_ == 0), "Hello comes first, and once");
  switch (request.type()) {
    case RecordType::kHello:
      return Greet(request, fds);
    case RecordType::kCreateWorker:
      return CreateWorker(request.As<wire::CreateWorker>(), std::move(OnlyDescriptor(fds)));
    case RecordType::kAddRegion:
      return AddRegion(request.As<wire::AddRegion>().region, std::move(OnlyDescriptor(fds)));
    case RecordType::kAddGpuRegion:
      return AddGpuRegion(request.As<wire::AddGpuRegion>(), fds);
    case RecordType::kRemoveRegion:
      services_.engine->Call([&, region = request.As<wire::RemoveRegion>().region](Node& node) {
        node.memory().RemoveRegion(node.registry().GetClient(client_), region);
      });
      return Answer(wire::Done{});
    default:
      return DispatchForWorker(request);
  }
}

void Session::DispatchForWorker(const Record& request) {
  Engine& engine = *services_.engine;
  switch (request.type()) {
    case RecordType::kListen: {
      const auto listen = request.As<wire::Listen>();
      engine.Call([&, name = request.TextAfter(listen)](Node& node) {
        node.registry().Listen(node.registry().GetWorker(worker_), name, listen.listener);
      });
      return Answer(wire::Done{});
    }
    case RecordType::kUnlisten:
      engine.Call([&, name = request.TextAfter(wire::Unlisten{})](Node& node) {
        node.registry().Unlisten(node.registry().GetWorker(worker_), name);
      });
      return Answer(wire::Done{});
    case RecordType::kExport:
      return Answer(engine.Call([&, range = request.As<wire::Export>()](Node& node) {
        return wire::Export::Answer{
            node.memory().Export(node.registry().GetClient(client_), range)};
      }));
    case RecordType::kRevoke:
      return Answer(engine.Call([&, revoke = request.As<wire::Revoke>()](Node& node) {
        return wire::Revoke::Answer{
            node.memory().Revoke(node.registry().GetWorker(worker_), revoke)};
      }));
    case RecordType::kLeaseEndpoints:
      engine.Call(
          [&](Node& node) { node.registry().LeaseEndpoints(node.registry().GetWorker(worker_)); });
      return Answer(wire::Done{});
    case RecordType::kTakeRings:
      return TakeRings(request.As<wire::TakeRings>().channel);
    case RecordType::kMapRegion: {
      const auto memfd = engine.Call([&, map = request.As<wire::MapRegion>()](Node& node) {
        return node.memory().MapRegion(GetChannel(node, worker_, map.channel), map.region);
      });
      return Answer(wire::Done{}, std::array{memfd->get()});
    }
    case RecordType::kMapGpuRegion:
      return Answer(engine.Call([&, map = request.As<wire::MapGpuRegion>()](Node& node) {
        return node.memory().MapGpuRegion(GetChannel(node, worker_, map.channel), map.region);
      }));
    case RecordType::kMapWindow:
      return Answer(engine.Call([&, map = request.As<wire::MapWindow>()](Node& node) {
        return node.memory().MapWindow(GetChannel(node, worker_, map.channel), map.key);
      }));
    default:
      Violation("a request has an unknown type");
  }
}

void Session::Greet(const Record& request, const std::vector<Fd>& fds) {
  if (refusal_) {
    broken_ = true;
    throw Failure(*refusal_);
  }
  const auto hello = request.As<wire::Hello>();
  const std::optional<uint32_t> version = kAttachVersions.HighestInCommon(hello.versions);
  if (!version) {
    throw Failure(WHARF_ERR_VERSION,
                  absl::StrCat("libwharf speaks protocol versions ", hello.versions.ToString(),
                               ", and wharfd ", kAttachVersions.ToString()));
  }
  ClientIdentity identity = Identify(socket(), tenant(), fds);
  Fd process = WatchProcess(identity.pid);
  const Fd self = WatchProcess(getpid());
  if (!self || (!process && identity.pid != 0)) {
    throw Failure::FromErrno("watching the client's process");
  }
  client_ = services_.engine->Call([&](Node& node) {
    return node.registry().AddClient(std::move(identity), account_, std::move(process), socket_);
  });
  Answer(wire::Hello::Answer{*version, hello.features & kAttachFeatures}, std::array{self.get()},
         BytesOf(services_.node_address));
}

void Session::CreateWorker(const wire::CreateWorker& request, Fd memfd) {
  account_->CountSetUp();
  std::vector<Charge> charges;
  charges.emplace_back(account_, Resource::kWorkers);
  charges.emplace_back(account_, Resource::kDescriptors, kDescriptorsPerWorker);
  Mapping segment = MapMemfd(memfd.get(), Pages::kAllPresent, sizeof(WorkerSegment));
  std::array<Fd, 2> bell = SocketPair(SOCK_STREAM);
  std::array<Fd, 2> connection = SocketPair(SOCK_SEQPACKET);
  const Fd event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  Fd own_event(fcntl(event.get(), F_DUPFD_CLOEXEC, 0));
  if (!bell[0] || !connection[0] || !own_event) {
    throw Failure::FromErrno("creating a worker's sockets in wharfd");
  }
  auto session = std::make_unique<Session>(services_, std::move(connection[0]), account_);
  session->charges_ = std::move(charges);
  const uint64_t worker = WorkerIdOf(request);
  services_.engine->Call([&](Node& node) {
    node.registry().AddWorker(client_, worker, std::move(segment),
                              Doorbell::ToWorker(std::move(bell[0]), std::move(own_event)),
                              session->socket_);
    node.registry().GetWorker(worker).memfd = std::move(memfd);
    node.switchboard().SkipIdsUpTo(request.highest_channel);
  });
  session->client_ = client_;
  session->worker_ = worker;
  services_.adopt(std::move(session));
  Answer(wire::CreateWorker::Answer{worker},
         std::array{bell[1].get(), event.get(), connection[1].get()});
}

void Session::AddRegion(uint64_t region, Fd memfd) {
  account_->CountSetUp();
  std::vector<Charge> charges;
  charges.emplace_back(account_, Resource::kRegions);
  charges.emplace_back(account_, Resource::kDescriptors);
  RegionBacking backing;
  backing.mapping = MapMemfd(memfd.get(), Pages::kAllPresent);
  charges.emplace_back(account_, Resource::kPinnedMemory, backing.mapping.bytes().size());
  backing.memfd = std::make_shared<const Fd>(std::move(memfd));
  if (services_.registrar != nullptr) {
    auto registration = services_.registrar->Register(backing.mapping.bytes());
    if (!registration.ok()) {
      throw Failure(WHARF_ERR_PIN_LIMIT, std::string(registration.status().message()));
    }
    backing.registration = *std::move(registration);
  }
  services_.engine->Call([&](Node& node) {
    node.memory().AddRegion(node.registry().GetClient(client_), region, backing,
                            std::move(charges));
  });
  Answer(wire::Done{});
}

void Session::AddGpuRegion(const wire::AddGpuRegion& request, std::vector<Fd>& dma_buf) {
  const wire::GpuPages& pages = request.pages;
  Require(pages.length != 0 && pages.length <= kMaxMemfdBytes,
          "a GPU's region has an impossible length");
  account_->CountSetUp();
  std::vector<Charge> charges;
  charges.emplace_back(account_, Resource::kRegions);
  charges.emplace_back(account_, Resource::kPinnedMemory, pages.length);
  RegionBacking backing;
  backing.gpu = pages;
  std::string why_not;
  if (services_.registrar == nullptr) {
    why_not = "wharfd uses no RDMA device";
  } else if (dma_buf.empty()) {
    why_not = "no dma-buf reached wharfd";
  } else if (auto made = services_.registrar->RegisterDmaBuf(dma_buf[0].get(), backing.bytes());
             made.ok()) {
    backing.registration = *std::move(made);
    charges.emplace_back(account_, Resource::kDescriptors);
    backing.dma_buf = std::move(dma_buf[0]);
  } else {
    why_not = std::string(made.status().message());
  }
  services_.engine->Call([&](Node& node) {
    node.memory().AddRegion(node.registry().GetClient(client_), request.region, backing,
                            std::move(charges));
  });
  Answer(wire::AddGpuRegion::Answer{why_not.empty()}, {}, ErrorText(why_not));
}

void Session::TakeRings(ChannelId channel) {
  const DirectRings taken = services_.engine->Call([&](Node& node) {
    if (auto orphan = node.registry().GetWorker(worker_).orphaned_rings.extract(channel)) {
      return std::move(orphan.mapped());
    }
    std::optional<DirectRings> rings = std::exchange(GetChannel(node, worker_, channel).rings, {});
    Require(rings.has_value(), "the channel has no rings to take");
    return *std::move(rings);
  });
  Answer(taken.sides, std::array{taken.memfd->get(), taken.doorbell.get()});
}

}  // namespace wharf::daemon
