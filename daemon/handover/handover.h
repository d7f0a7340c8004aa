// Moving a node from one process to another. The engine's classes befriend Handover, so that all
// knowledge of what is saved lives here. The caller is the only thread that touches the node.
#ifndef WHARF_DAEMON_HANDOVER_HANDOVER_H_
#define WHARF_DAEMON_HANDOVER_HANDOVER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "daemon/engine/node.h"
#include "daemon/handover/parcel.h"
#include "daemon/handover/state.h"

namespace wharf::daemon {

// Regions that are mapped and registered, and wait for the state that they belong to.
class Backings {
 public:
  explicit Backings(MemoryRegistrar* registrar) : registrar_(registrar) {}

  // Both block, and throw Failure.
  void Prepare(const saved::Region& region, const DescriptorTable& fds);
  RegionBacking Take(const saved::Region& region, const DescriptorTable& fds);

 private:
  MemoryRegistrar* registrar_;
  std::map<std::pair<uint64_t, uint64_t>, RegionBacking> ready_;  // By client and region.
};

struct Handover {
  class Saver;
  class Restorer;
  class Plane;

  // Destroys every lane. From then on this process touches no client's memory, nor does its NIC.
  // No lane may arrive meanwhile.
  static void Freeze(Node& node);
  // Sets a frozen or restored node going: its links dial, and replay.
  static void Thaw(Node& node);

  // Adds a frozen node to `state`, and leaves it as it is.
  static void Save(const Node& node, saved::State& state, DescriptorList& fds);
  static std::vector<saved::Region> SaveRegions(const Node& node, DescriptorList& fds);

  static saved::Charge SaveCharge(const Charge& charge);
  static Charge RestoreCharge(Ledger& ledger, const saved::Charge& charge);
};

// Rebuilds the state in an empty node, without doing anything that a client could notice, so the
// daemon that saved it can still carry on. Destroying this or the node is noticed: a process that
// does not get to Finish() must exit without either.
class Handover::Restorer {
 public:
  Restorer(Node& node, const saved::State& state, DescriptorTable& fds)
      : node_(node), state_(state), fds_(fds) {}

  // Throws Failure or ProtocolViolation. Leaves quotas lifted, since they take nothing away.
  void Restore(Backings& backings);
  // The node is this process's now: applies its policy, and thaws it.
  void Finish();

 private:
  void RestoreClient(const saved::Client& client);
  void RestoreWorker(const saved::Worker& worker);
  void RestoreRegion(const saved::Region& region, Backings& backings);
  void RestoreWindow(const saved::Window& window);
  void RestoreLink(const saved::Link& link);
  void RestoreChannel(const saved::Channel& channel);
  template <typename End>
  End& RestoreTransfer(const saved::Transfer& transfer, std::vector<std::shared_ptr<End>>& all);
  void RestoreSource(const saved::Source& source);
  void RestoreFlow(const saved::Flow& flow);
  void RestoreChunks(const saved::Link& from, Link& link);
  void RestoreLookUp(const saved::LookUp& lookup);
  DirectRings RestoreRings(const saved::Rings& rings);
  Memory::Range Locate(const saved::Range& range) const;
  Charge Recharge(const saved::Charge& charge) const;

  Node& node_;
  const saved::State& state_;
  DescriptorTable& fds_;

  // In the order of the state's lists.
  std::vector<std::shared_ptr<Client>> clients_;
  std::vector<std::shared_ptr<Worker>> workers_;
  std::vector<std::shared_ptr<Region>> regions_;
  std::vector<std::shared_ptr<Window>> windows_;
  std::vector<std::shared_ptr<Link>> links_;
  std::vector<std::shared_ptr<Channel>> channels_;
  std::vector<std::shared_ptr<Source>> sources_;
  std::vector<std::shared_ptr<Sink>> sinks_;
  // Both halves of a channel hold one charge. By their memfd.
  std::map<saved::Descriptor, std::shared_ptr<const Charge>> ring_charges_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_HANDOVER_HANDOVER_H_
