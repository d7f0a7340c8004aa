#include "daemon/handover/plane.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "daemon/data_plane/attach_server.h"
#include "daemon/engine/engine.h"
#include "proto/status.h"

namespace wharf::daemon {
namespace {

// For the clients' requests that are being served. Traffic goes on meanwhile.
constexpr Duration kRequestPatience = std::chrono::seconds(5);

}  // namespace

Fd Handover::Plane::PackPreview(saved::Preview preview, DescriptorList fds) {
  return plane_.engine_->Call([&](Node& node) {
    preview.regions = SaveRegions(node, fds);
    return PackParcel(Encode(preview), fds);
  });
}

Fd Handover::Plane::Freeze(const saved::Identity& identity) {
  if (!plane_.attach_server_->Pause(Clock::now() + kRequestPatience)) {
    throw Failure(WHARF_ERR_BUSY, "a client's request has kept wharfd busy for 5 s");
  }
  node_ = &plane_.engine_->Pause();
  Handover::Freeze(*node_);
  saved::State state;
  DescriptorList fds;
  state.identity = identity;
  Save(*node_, state, fds);
  SaveSockets(state, fds);
  return PackParcel(Encode(state), fds);
}

void Handover::Plane::CarryOn() {
  if (Node* node = std::exchange(node_, nullptr)) {
    node->reactor_.set_now(Clock::now());
    Thaw(*node);
    plane_.engine_->Resume();
  }
  plane_.attach_server_->Resume();
}

void Handover::Plane::SaveSockets(saved::State& state, DescriptorList& fds) const {
  AttachServer& server = *plane_.attach_server_;
  const std::scoped_lock lock(server.mutex_);
  for (const auto& [id, door] : server.doors_) {
    state.doors.emplace_back(door->tenant, fds.Add(door->listener.get()));
  }
  for (const auto& [id, session] : server.sessions_) {
    saved::Session& out = state.sessions.emplace_back(saved::Session{
        fds.Add(session->socket()), session->tenant(), session->client_, session->worker_, {}});
    for (const Charge& charge : session->charges_) {
      out.charges.push_back(SaveCharge(charge));
    }
  }
}

void Handover::Plane::Restore(Unpacked<saved::State>& state, Backings& backings) {
  node_ = &plane_.engine_->Pause();
  node_->reactor_.set_now(Clock::now());
  restorer_.emplace(*node_, state.value, state.fds).Restore(backings);
  RestoreSockets(state);
}

void Handover::Plane::RestoreSockets(Unpacked<saved::State>& state) {
  AttachServer& server = *plane_.attach_server_;
  for (const auto& [tenant, listener] : state.value.doors) {
    server.Inherit(tenant, state.fds.Take(listener));
  }
  for (const saved::Session& session : state.value.sessions) {
    auto made =
        std::make_unique<Session>(server.services_, Fd(), node_->ledger().Open(session.tenant));
    made->socket_ = state.fds.Share(session.socket);
    made->client_ = session.client;
    made->worker_ = session.worker;
    for (const saved::Charge& charge : session.charges) {
      made->charges_.push_back(RestoreCharge(node_->ledger(), charge));
    }
    server.Adopt(std::move(made));
  }
}

void Handover::Plane::TakeCharge() {
  AttachServer& server = *plane_.attach_server_;
  // Should this process be killed, workers must see it exit before they trust its NIC to be still.
  if (server.services_.registrar != nullptr) {
    const Fd self = WatchProcess(getpid());
    for (const auto& [id, attached] : node_->registry_.workers_) {
      attached.worker->bell().Introduce(self);
    }
  }
  node_->reactor_.set_now(Clock::now());
  restorer_->Finish();
  restorer_.reset();
  server.OpenDoors(std::exchange(node_, nullptr)->policy());
  plane_.engine_->Resume();
  server.Resume();
}

}  // namespace wharf::daemon
