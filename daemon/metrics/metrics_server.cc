#include "daemon/metrics/metrics_server.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/text/printable.h"
#include "proto/version.h"
#include "transport/os/clock.h"
#include "transport/tcp/socket.h"

namespace wharf::daemon {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// Those of Report::counters that can fall, besides any that ends in "_live".
constexpr auto kGauges = std::to_array<std::string_view>(
    {"ah_cache_entries", "buffered_bytes", "channels", "clients", "handles", "links", "rc_links",
     "region_bytes", "regions", "workers"});

// A label with a bounded set of values. The first to come keep theirs, so every series is
// monotonic.
class Label {
 public:
  static constexpr size_t kMaxValues = 256;

  explicit Label(const char* name) : name_(name) {}

  const char* name() const { return name_; }
  bool Admits(const std::string& value) {
    if (values_.size() < kMaxValues) {
      values_.insert(value);
    }
    return values_.contains(value);
  }
  std::string ValueFor(const std::string& value) {
    return Admits(value) ? Printable(value) : "(others)";
  }

 private:
  const char* name_;
  std::set<std::string> values_;
};

class Scrape {
 public:
  void Count(const std::string& name, const std::string& help, auto value, Labels labels = {}) {
    Add(name + "_total", help, MetricType::Counter, std::move(labels)).counter.value =
        static_cast<double>(value);
  }
  void Gauge(const std::string& name, const std::string& help, auto value, Labels labels = {}) {
    Add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = static_cast<double>(value);
  }

  std::vector<prometheus::MetricFamily> Take() {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) {
      all.push_back(std::move(family));
    }
    return all;
  }

 private:
  prometheus::ClientMetric& Add(const std::string& name, const std::string& help, MetricType type,
                                Labels labels) {
    const prometheus::MetricFamily empty{"wharf_" + name, help, type, {}};
    prometheus::ClientMetric& metric =
        families_.try_emplace(name, empty).first->second.metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::map<std::string, prometheus::MetricFamily> families_;
};

void AddTraffic(const std::map<std::string, Tally>& rows, Label& label, Scrape& scrape) {
  std::map<std::string, Tally> bounded;
  for (const auto& [name, tally] : rows) {
    bounded[label.ValueFor(name)] += tally;
  }
  const std::string by = label.name();
  for (const auto& [value, tally] : bounded) {
    const Labels labels = {{by, value}};
    scrape.Count(by + "_sent_bytes", "What clients have sent.", tally.bytes_sent, labels);
    scrape.Count(by + "_received_bytes", "What clients have received.", tally.bytes_received,
                 labels);
    scrape.Gauge(by + "_queued_bytes", "What waits in the daemon for its turn.", tally.queued_bytes,
                 labels);
    scrape.Count(by + "_queue_wait_seconds",
                 "Waiting time, added up over all bytes. Over those sent, it is the mean delay.",
                 tally.queued_byte_seconds, labels);
    for (size_t wait = 0; wait < kWaitNames.size(); ++wait) {
      scrape.Gauge(by + "_waiting", "Pairs of a client and a link that are held up.",
                   tally.waiting[wait], {{by, value}, {"reason", kWaitNames[wait]}});
    }
  }
}

void AddCounters(const Report& report, Scrape& scrape) {
  for (const auto& [name, value] : report.counters) {
    const std::string help = absl::StrCat(name, ", as in `wharfctl stats`.");
    if (name.ends_with("_live") || std::ranges::count(kGauges, name) != 0) {
      scrape.Gauge(name, help, value);
    } else {
      scrape.Count(name, help, value);
    }
  }
}

void AddLinks(const Report& report, Label& peers, Scrape& scrape) {
  std::map<std::string, int> down;
  for (const LinkReport& link : report.links) {
    down[peers.ValueFor(link.peer.address)] += !link.up && link.channels != 0 ? 1 : 0;
  }
  for (const auto& [peer, links] : down) {
    scrape.Gauge("peer_links_down", "Links that have channels but no working lane.", links,
                 {{peers.name(), peer}});
  }
}

void AddQuotas(const Report& report, Label& tenants, Scrape& scrape) {
  for (const TenantReport& tenant : report.tenants) {
    for (size_t i = 0; i < tenant.used.size() && tenants.Admits(tenant.name); ++i) {
      const Labels labels = {{tenants.name(), tenants.ValueFor(tenant.name)},
                             {"resource", kResourceNames[i]}};
      scrape.Gauge("tenant_used", "What the tenant holds.", tenant.used[i], labels);
      scrape.Gauge("tenant_quota", "What it may hold.", tenant.quotas[i], labels);
    }
  }
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(MetricsServer::Sources sources) : sources_(std::move(sources)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::scoped_lock lock(mutex_);
    if (Clock::now() >= stale_at_) {
      latest_ = Read();
      stale_at_ = Clock::now() + std::chrono::seconds(1);
    }
    return latest_;
  }

 private:
  std::vector<prometheus::MetricFamily> Read() const {
    Scrape scrape;
    scrape.Gauge("build_info", "The daemon's version.", 1, {{"version", std::string(kRelease)}});
    const TrafficReport traffic = sources_.traffic();
    AddTraffic(traffic[kByClass], classes_, scrape);
    AddTraffic(traffic[kByTenant], tenants_, scrape);
    AddTraffic(traffic[kByPeer], peers_, scrape);
    const Report report = sources_.report();
    AddCounters(report, scrape);
    AddLinks(report, peers_, scrape);
    AddQuotas(report, tenants_, scrape);
    for (const CredentialsReport& credentials : sources_.credentials()) {
      scrape.Gauge("certificate_expiry_timestamp_seconds",
                   "When the certificate in use, or an authority above it, expires.",
                   absl::ToUnixSeconds(credentials.expiry), {{"key", credentials.key}});
    }
    return scrape.Take();
  }

  const MetricsServer::Sources sources_;
  mutable std::mutex mutex_;
  mutable Label classes_{"class"};
  mutable Label tenants_{"tenant"};
  mutable Label peers_{"peer"};
  mutable std::vector<prometheus::MetricFamily> latest_;
  mutable TimePoint stale_at_;
};

class HttpServer final : public MetricsServer {
 public:
  HttpServer(const NodeAddress& address, Sources sources)
      : collector_(std::make_shared<Collector>(std::move(sources))),
        exposer_({"listening_ports", address.ToString(), "num_threads", "2", "request_timeout_ms",
                  "5000"}) {
    exposer_.RegisterCollectable(collector_);
  }

 private:
  std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const NodeAddress& address,
                                                                    Sources sources) {
  // The library does not say why it cannot listen, so try the port first.
  if (absl::Status free = tcp::Listen(address.host, address.port).status(); !free.ok()) {
    return free;
  }
  try {
    return std::make_unique<HttpServer>(address, std::move(sources));
  } catch (const std::exception& error) {
    return absl::UnavailableError(error.what());
  }
}

}  // namespace wharf::daemon
