#ifndef WHARF_DAEMON_DATA_PLANE_SESSION_H_
#define WHARF_DAEMON_DATA_PLANE_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/engine/ledger.h"
#include "proto/attach_records.h"
#include "proto/record.h"
#include "proto/status.h"
#include "transport/lane.h"
#include "transport/os/fd.h"

namespace wharf::daemon {

class Engine;
class Session;

struct SessionServices {
  Engine* engine = nullptr;
  MemoryRegistrar* registrar = nullptr;
  std::string node_address;
  // Starts serving a worker's connection. Throws Failure.
  std::function<void(std::unique_ptr<Session>)> adopt;
  Ledger* ledger = nullptr;
  // Each connection that is kept only to be told why it is refused holds a copy.
  std::shared_ptr<const int> refusing = std::make_shared<const int>();
};

// One connection: a client's, or one of its workers'. Does the blocking part of each request
// itself, and the rest on the engine.
class Session {
 public:
  Session(const SessionServices& services, Fd socket, std::shared_ptr<Account> account);
  // Null if the tenant may have no more, and too many such connections wait to be told so.
  static std::unique_ptr<Session> OfClient(const SessionServices& services, Fd socket,
                                           const std::string& tenant);

  const std::string& tenant() const { return account_->tenant(); }
  int socket() const { return socket_->get(); }

  // Returns false if the connection is over.
  bool ServeRequest();
  // Ends the client or worker whose connection this is.
  void End();

 private:
  friend struct Handover;

  void Dispatch(const Record& request, std::vector<Fd>& fds);
  void DispatchForWorker(const Record& request);
  void Greet(const Record& request, const std::vector<Fd>& fds);
  void CreateWorker(const wire::CreateWorker& request, Fd memfd);
  void AddRegion(uint64_t region, Fd memfd);
  void AddGpuRegion(const wire::AddGpuRegion& request, std::vector<Fd>& dma_buf);
  void TakeRings(ChannelId channel);

  template <typename Body>
  void Answer(const Body& body, std::span<const int> fds = {}, Bytes payload = {});
  void Send(const OutgoingRecord& record, std::span<const int> fds);

  const SessionServices& services_;
  const std::shared_ptr<Account> account_;
  std::vector<Charge> charges_;
  std::optional<Failure> refusal_;
  std::shared_ptr<const int> refusing_;
  std::shared_ptr<const Fd> socket_;
  uint64_t client_ = 0;  // Zero before its Hello.
  uint64_t worker_ = 0;  // Zero on the client's own connection.
  bool broken_ = false;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DATA_PLANE_SESSION_H_
