#include <CLI/CLI.hpp>
#include <memory>
#include <string>

#include "client/tools/cat/stream.h"
#include "client/tools/common/command_line.h"

namespace wharf::tools {
namespace {

struct Arguments {
  std::string address;
  std::string traffic_class;
};

void DefineCommands(CLI::App& app) {
  app.description("Carries a byte stream from one process to another through Wharf.");
  const auto arguments = std::make_shared<Arguments>();

  CLI::App* listen = app.add_subcommand("listen", "Write one sender's stream to standard output");
  listen->add_option("NAME", arguments->address, "The name to listen on")->required();
  listen->callback([arguments] { ReceiveStream(arguments->address); });

  CLI::App* send = app.add_subcommand("send", "Send standard input to a listener");
  send->add_option("ADDRESS", arguments->address, kAddressHelp)->required();
  send->add_option("--class", arguments->traffic_class, "The traffic class");
  send->callback([arguments] { SendStream(arguments->address, arguments->traffic_class); });
}

}  // namespace
}  // namespace wharf::tools

int main(int argc, char** argv) {
  return wharf::tools::RunCommandLine("wharf-cat", wharf::tools::DefineCommands, argc, argv);
}
