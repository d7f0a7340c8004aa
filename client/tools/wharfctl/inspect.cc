// The commands that make several calls, and print as they go.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "client/tools/wharfctl/commands.h"
#include "client/tools/wharfctl/doctor.h"
#include "client/tools/wharfctl/rates.h"
#include "client/tools/wharfctl/render.h"
#include "client/tools/wharfctl/screen.h"
#include "proto/runtime_dir.h"
#include "proto/text/printable.h"

namespace wharf::ctl {
namespace {

using Clock = std::chrono::steady_clock;

// For the handshake and every echo.
constexpr std::chrono::seconds kProbeTimeout(30);
constexpr size_t kColumnsInFiles = 120;

Clock::duration IntervalOf(const Arguments& arguments) {
  return std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(arguments.interval));
}

// Outlasts a restart of the daemon.
Output RunOnScreen(const Arguments& arguments) {
  Screen screen;
  const ControlClient client = ClientFor(arguments);
  Rates rates;
  for (bool first = true;; first = false) {
    const Clock::time_point next = Clock::now() + IntervalOf(arguments);
    const absl::StatusOr<v1::Traffic> reading = client.GetTraffic();
    if (reading.ok()) {
      rates.Add(*reading);
    } else if (first) {
      return reading.status();
    }
    for (Screen::Input input = Screen::Input::kRedraw; input != Screen::Input::kNone;
         input = screen.Await(next)) {
      if (input == Screen::Input::kQuit) {
        return "";
      }
      Screen::Draw(reading.ok() ? rates.Draw(Screen::rows(), Screen::columns())
                                : std::string(reading.status().message()));
    }
  }
}

}  // namespace

Output ShowTop(const Arguments& arguments) {
  if (!arguments.json && !arguments.count && isatty(STDOUT_FILENO) != 0) {
    return RunOnScreen(arguments);
  }
  const ControlClient client = ClientFor(arguments);
  Rates rates;
  for (uint64_t readings = 0; readings <= arguments.count.value_or(1) && std::cout; ++readings) {
    if (readings > 0) {
      std::this_thread::sleep_for(IntervalOf(arguments));
    }
    const absl::StatusOr<v1::Traffic> reading = client.GetTraffic();
    if (!reading.ok()) {
      return reading.status();
    }
    rates.Add(*reading);
    if (readings > 0) {
      std::cout << (arguments.json ? ToJson(rates.latest())
                                   : rates.Draw(SIZE_MAX, kColumnsInFiles) + "\n")
                << std::flush;
    }
  }
  return "";
}

Output RunDoctor(const Arguments& arguments) {
  v1::Diagnosis diagnosis;
  const ControlClient client = ClientFor(arguments);
  const absl::StatusOr<v1::NodeStatus> status = client.GetStatus();
  const absl::StatusOr<v1::DeviceList> devices =
      status.ok() ? client.ListDevices() : status.status();
  if (!devices.ok()) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, "daemon", std::string(devices.status().message()),
               "`journalctl -u wharfd` and `sudo -u wharf wharfd --check-config` say why");
  } else {
    ExamineNode(*status, *devices, !arguments.remote, diagnosis);
    if (!arguments.remote) {
      ExamineAccess(arguments.runtime_dir.empty() ? FindRuntimeDir() : arguments.runtime_dir,
                    diagnosis);
    }
    if (!arguments.peer.empty()) {
      ExaminePath(ClientFor(arguments, kProbeTimeout), Printable(arguments.peer), diagnosis);
    }
  }
  std::cout << (arguments.json ? ToJson(diagnosis) : ToText(diagnosis)) << std::flush;
  const auto errors =
      std::ranges::count(diagnosis.findings(), Finding::LEVEL_ERROR, &Finding::level);
  if (errors != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("found ", errors, errors == 1 ? " error" : " errors"));
  }
  return "";
}

}  // namespace wharf::ctl
