// What `wharfctl top` shows: the difference between two readings of the daemon's traffic.
#ifndef WHARF_CLIENT_TOOLS_WHARFCTL_RATES_H_
#define WHARF_CLIENT_TOOLS_WHARFCTL_RATES_H_

#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "wharf/control.h"

namespace wharf::ctl {

class Rates {
 public:
  // The first reading, and the first after a restart of the daemon, give rates of zero.
  void Add(v1::Traffic reading);

  // Busiest first.
  const v1::TrafficRates& latest() const { return latest_; }
  // Leaves out the idlest rows if they do not fit.
  std::string Draw(size_t lines, size_t columns) const;

 private:
  using Row = v1::Traffic::Row;
  using Key = std::pair<std::string, std::string>;  // A row's `by` and `name`.

  std::string DrawTable(size_t lines, size_t columns) const;

  v1::Traffic reading_;
  v1::TrafficRates latest_;
  std::map<Key, std::deque<double>> history_;  // Bytes a second, both ways. Oldest first.
};

}  // namespace wharf::ctl

#endif  // WHARF_CLIENT_TOOLS_WHARFCTL_RATES_H_
