#include "transport/verbs/fabric.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "transport/verbs/memory.h"

namespace wharf::verbs {
namespace {

struct FabricRegistration final : Registration {
  MemoryKeys keys(size_t device_index) const override {
    return {.local = mrs[device_index]->lkey, .remote = mrs[device_index]->rkey};
  }

  std::vector<Owned<ibv_mr>> mrs;
};

bool OpensAsEfa(ibv_device& device) {
  const Owned<ibv_context> context(
      device.transport_type == IBV_TRANSPORT_UNSPECIFIED ? ibv_open_device(&device) : nullptr);
  return context && IsEfa(*context);
}

template <typename Register>
absl::StatusOr<std::unique_ptr<Registration>> RegisterWithEach(
    const std::vector<std::unique_ptr<Device>>& devices, Register register_with) {
  auto registration = std::make_unique<FabricRegistration>();
  for (const auto& device : devices) {
    absl::StatusOr<Owned<ibv_mr>> mr = register_with(device->pd(), device->region_access());
    if (!mr.ok()) {
      return mr.status();
    }
    registration->mrs.push_back(*std::move(mr));
  }
  return registration;
}

std::string DevicePart(const std::string& name) { return name.substr(0, name.find(':')); }

bool Selects(const std::string& name, const std::string& device, uint32_t port) {
  return name == device || name == absl::StrCat(device, ":", port);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Fabric>> Fabric::Open(const std::vector<std::string>& names) {
  auto fabric = std::make_unique<Fabric>();
  std::vector<std::string> found;
  absl::Status status;
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    // The first covers RoCE. iWARP connects only through its own manager.
    if (device->transport_type != IBV_TRANSPORT_IB && !OpensAsEfa(*device)) {
      continue;
    }
    found.emplace_back(device->name);
    if (!names.empty() && std::ranges::count(names, found.back(), DevicePart) == 0) {
      continue;
    }
    if (const absl::Status added = fabric->Add(*device, names); !added.ok()) {
      status.Update(
          {added.code(), absl::StrCat("RDMA device ", device->name, ": ", added.message(),
                                      "; to do without it, set node.devices or node.transports")});
    }
  }
  for (const std::string& name : names) {
    if (std::ranges::none_of(fabric->ports_, [&](PortInUse port) {
          return Selects(name, fabric->device(port.device_index).name(), port.number);
        })) {
      status.Update(absl::NotFoundError("node.devices: there is no '" + name + "'"));
    }
  }
  if (!status.ok()) {
    return absl::Status(status.code(),
                        absl::StrCat(status.message(), "; InfiniBand, RoCE and EFA devices found: ",
                                     found.empty() ? "none" : absl::StrJoin(found, ", ")));
  }
  return fabric;
}

absl::Status Fabric::Add(ibv_device& device, const std::vector<std::string>& names) {
  absl::StatusOr<OpenedDevice> opened = OpenDevice(device);
  if (!opened.ok()) {
    return opened.status();
  }
  absl::StatusOr<std::unique_ptr<Device>> created = Device::Create(*std::move(opened));
  if (!created.ok()) {
    return created.status();
  }
  devices_.push_back(*std::move(created));
  for (uint32_t number = 1; number <= devices_.back()->attributes().phys_port_cnt; ++number) {
    const auto selects = [&](const std::string& name) {
      return Selects(name, device.name, number);
    };
    if (!names.empty() && std::ranges::none_of(names, selects)) {
      continue;
    }
    ports_.push_back({devices_.size() - 1, static_cast<uint8_t>(number)});
    if (const std::optional<uint8_t> tos =
            TrafficClassOverride(device.name, ports_.back().number)) {
      spdlog::warn("the driver marks all packets of {}:{} with DSCP {}, whatever their class",
                   device.name, number, *tos >> 2);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Port> Fabric::Query(PortInUse port) const {
  return QueryPort(device(port.device_index).context(), port.number);
}

bool Fabric::Supports(Transport transport) const {
  return std::ranges::any_of(devices_, [&](const auto& each) { return each->Supports(transport); });
}

void Fabric::SetPolicy(const RdmaPolicy& policy) {
  for (const auto& device : devices_) {
    device->SetPolicy(policy);
  }
  rc_budget_.SetLimit(policy.rc_max_qps);
}

void Fabric::WakeLanes() {
  for (const auto& device : devices_) {
    device->dispatcher().WakeAll();
  }
}

std::vector<AhReport> Fabric::ListAhs() const {
  std::vector<AhReport> reports;
  for (const auto& device : devices_) {
    std::ranges::move(device->ah_cache().List(), std::back_inserter(reports));
  }
  return reports;
}

size_t Fabric::FlushAhs() {
  size_t count = 0;
  for (const auto& device : devices_) {
    count += device->ah_cache().Flush();
  }
  return count;
}

std::vector<LocalAddress> Fabric::Addresses() const {
  std::vector<LocalAddress> addresses;
  for (const PortInUse in_use : ports_) {
    if (const absl::StatusOr<Port> port = Query(in_use); port.ok()) {
      std::ranges::copy(UsableAddresses(*port, in_use.device_index), std::back_inserter(addresses));
    }
  }
  return addresses;
}

std::string Fabric::DescribePorts() const {
  return absl::StrJoin(ports_, ", ", [this](std::string* text, PortInUse in_use) {
    const absl::StatusOr<Port> port = Query(in_use);
    if (!port.ok()) {
      absl::StrAppend(text, port.status().message());
      return;
    }
    absl::StrAppend(text, port->name(), " is ", port->state_name());
    for (const LocalAddress& local : UsableAddresses(*port, in_use.device_index)) {
      absl::StrAppend(text, " at ", local.address.ToString());
    }
  });
}

absl::StatusOr<std::unique_ptr<Registration>> Fabric::Register(std::span<std::byte> memory) {
  return RegisterWithEach(
      devices_, [&](ibv_pd& pd, unsigned access) { return RegisterMemory(pd, memory, access); });
}

absl::StatusOr<std::unique_ptr<Registration>> Fabric::RegisterDmaBuf(
    int dma_buf, std::span<std::byte> addresses) {
  return RegisterWithEach(devices_, [&](ibv_pd& pd, unsigned access) {
    return RegisterGpuMemory(pd, dma_buf, addresses, access);
  });
}

std::map<std::string, uint64_t> Fabric::ReadCounters() {
  const auto sum = [this](Counter Counters::* counter) {
    uint64_t total = 0;
    for (const auto& device : devices_) {
      total += (device->counters().*counter).value();
    }
    return total;
  };
  const uint64_t destroyed = sum(&Counters::qps_destroyed);
  const uint64_t created = sum(&Counters::qps_created);
  std::map<std::string, uint64_t> counters;
  AhCache::Statistics().AddTo(counters);  // They exist without a device too.
  uint64_t& dcis_live = counters["dcis_live"];
  for (const auto& device : devices_) {
    device->ah_cache().ReadStatistics().AddTo(counters);
    dcis_live += device->counters().dcis_live;
  }
  rc_budget_.AddCounters(counters);
  counters.insert({
      {"dci_waits", sum(&Counters::dci_waits)},
      {"dcis_created", sum(&Counters::dcis_created)},
      {"dcis_taken_back", sum(&Counters::dcis_taken_back)},
      {"datagrams_repeated", sum(&Counters::datagrams_repeated)},
      {"rdma_strays", sum(&Counters::strays)},
      {"qps_created", created},
      {"qps_live", created - std::min(destroyed, created)},
      {"rdma_async_events", sum(&Counters::async_events)},
      {"rdma_doorbells", sum(&Counters::doorbells)},
      {"rdma_reads", sum(&Counters::reads)},
      {"rdma_receive_buffers_recovered", sum(&Counters::receive_buffers_recovered)},
      {"rdma_receives", sum(&Counters::receives)},
      {"work_requests_inline", sum(&Counters::inlined)},
      {"work_requests_posted", sum(&Counters::work_requests)},
      {"work_requests_signalled", sum(&Counters::signalled)},
  });
  return counters;
}

}  // namespace wharf::verbs
