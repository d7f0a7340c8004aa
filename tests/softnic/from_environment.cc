// Gives the program that links this one NIC, in real time, from before main() until it exits.
//
//   WHARF_SOFTNIC_KIND       roce (the default), mlx5, mlx5-without-streams or efa
//   WHARF_SOFTNIC_ADDRESS    its IPv4 address, which means nothing outside the model
//   WHARF_SOFTNIC_DIRECTORY  shared by the processes whose NICs are to reach each other
//   WHARF_SOFTNIC_LOSS       the share of packets to lose, such as 0.05
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>

#include "tests/softnic/softnic.h"

namespace wharf::softnic {
namespace {

std::string Setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

struct OneNic {
  OneNic() {
    const std::map<std::string, Kind> kinds = {{"roce", Kind::kRoce},
                                               {"mlx5", Kind::kMlx5},
                                               {"mlx5-without-streams", Kind::kMlx5WithoutStreams},
                                               {"efa", Kind::kEfa}};
    network.AddNic({.kind = kinds.at(Setting("WHARF_SOFTNIC_KIND", "roce")),
                    .addresses = {Setting("WHARF_SOFTNIC_ADDRESS", "192.0.2.1")}});
    network.SetFaults({.loss = std::stod(Setting("WHARF_SOFTNIC_LOSS", "0"))});
  }

  Network network{{.seed = static_cast<uint64_t>(getpid()),
                   .real_time = true,
                   .directory = Setting("WHARF_SOFTNIC_DIRECTORY", "")}};
};

const OneNic one_nic;

}  // namespace
}  // namespace wharf::softnic
