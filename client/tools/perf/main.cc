#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/tools/common/command_line.h"
#include "client/tools/perf/measure.h"
#include "client/tools/perf/plan.h"
#include "client/tools/perf/report.h"
#include "client/tools/perf/server.h"
#include "client/tools/perf/sweep.h"

namespace wharf::tools {
namespace {

struct Command {
  const char* name;
  Test test;
  uint64_t default_size_bytes;
  const char* help;
};

constexpr auto kCommands = std::to_array<Command>({
    {"latency", Test::kLatency, 8, "Time one way of a ping-pong"},
    {"rate", Test::kRate, 8, "Stream short messages"},
    {"bandwidth", Test::kBandwidth, 1 << 20, "Stream long messages"},
    {"connect", Test::kConnect, 8, "Open endpoints, and send a message on each"},
    {"put", Test::kPut, 8, "Write to the server's memory"},
    {"get", Test::kGet, 8, "Read the server's memory"},
    {"atomic", Test::kAtomic, 8, "Fetch and add to a word of the server's memory"},
});

struct Arguments {
  Plan plan;
  std::string address;
  std::string traffic_class;
  std::string memory = "heap";
  std::string wait = "spin";
  bool json = false;
};

void Run(const Command& command, const Arguments& arguments, bool has_size) {
  Plan plan = arguments.plan;
  plan.memory =
      static_cast<Memory>(std::ranges::find(kMemoryNames, arguments.memory) - kMemoryNames.begin());
  plan.sleep = arguments.wait == "sleep";
  if (has_size || arguments.json || plan.test == Test::kConnect || plan.test == Test::kAtomic) {
    plan.FillDefaults();
    plan.Validate();
    const Result result = Measure(plan, arguments.address, arguments.traffic_class);
    (arguments.json ? PrintJson : PrintText)(std::cout, command.name, plan, result);
  } else {
    Sweep(std::cout, command.name, plan, arguments.address, arguments.traffic_class);
  }
  if (!std::cout.flush()) {
    throw std::runtime_error("cannot write the result");
  }
}

void DefineRun(CLI::App& app, const Command& command) {
  const auto arguments = std::make_shared<Arguments>();
  Plan& plan = arguments->plan;
  plan.test = command.test;
  plan.size_bytes = command.default_size_bytes;
  const auto up_to = [](uint64_t max) { return CLI::Range(uint64_t{1}, max); };

  CLI::App* run = app.add_subcommand(command.name, command.help);
  run->add_option("ADDRESS", arguments->address, kAddressHelp)->required();
  run->add_option("--size", plan.size_bytes,
                  "Bytes in a message or block; 4K is 4096. Without it and --json, sizes are swept")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(uint64_t{0}, kMaxOperationBytes).description(""))
      ->capture_default_str();
  run->add_option("--count", plan.count, "Timed operations; by default, to suit the size")
      ->check(up_to(kMaxCount).description(""));
  run->add_option("--class", arguments->traffic_class, "The traffic class");
  run->add_option("--memory", arguments->memory, "Where both sides' buffers lie")
      ->check(CLI::IsMember(std::vector<std::string>(kMemoryNames.begin(), kMemoryNames.end())))
      ->capture_default_str();
  run->add_option("--wait", arguments->wait, "How both sides wait")
      ->check(CLI::IsMember({"spin", "sleep"}))
      ->capture_default_str();
  if (command.test != Test::kLatency) {
    run->add_option("--window", plan.window, "Operations in flight")->check(up_to(kMaxWindow));
  }
  if (command.test == Test::kPut || command.test == Test::kGet) {
    run->add_option("--batch", plan.batch, "Blocks to an operation")->check(up_to(kMaxBatch));
  }
  if (command.test != Test::kAtomic) {
    run->add_flag("--cold", plan.cold, "Walk through buffers that no cache holds");
    run->add_flag("--unordered", plan.unordered, "Let no operation wait for earlier GPU work");
  }
  run->add_flag("--verify", plan.verify, "Check every byte where it arrives");
  run->add_flag("--json", arguments->json, "Print one JSON object");
  run->callback(
      [&command, arguments, run] { Run(command, *arguments, run->count("--size") != 0); });
}

void DefineCommands(CLI::App& app) {
  app.description("Measures Wharf through its public API.");
  const auto name = std::make_shared<std::string>();
  CLI::App* serve = app.add_subcommand("serve", "Serve any number of runs, until stopped");
  serve->add_option("NAME", *name, "The name to listen on")->required();
  serve->callback([name] { Serve(*name); });
  for (const Command& command : kCommands) {
    DefineRun(app, command);
  }
}

}  // namespace
}  // namespace wharf::tools

int main(int argc, char** argv) {
  return wharf::tools::RunCommandLine("wharf-perf", wharf::tools::DefineCommands, argc, argv);
}
