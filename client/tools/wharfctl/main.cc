#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <exception>
#include <iostream>
#include <string>

#include "client/tools/wharfctl/commands.h"
#include "proto/text/manual.h"
#include "proto/version.h"

namespace wharf::ctl {
namespace {

using Command = Output (*)(const Arguments&);

class CommandLine {
 public:
  CommandLine() {
    // Subcommands inherit this, so a global option can come after them.
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.add_option("--runtime-dir", arguments_.runtime_dir,
                    "The daemon's. Default: $WHARF_RUNTIME_DIR, else /run/wharf, else "
                    "$XDG_RUNTIME_DIR/wharf")
        ->type_name("DIR");
    CLI::Option* remote =
        app_.add_option("--remote", arguments_.remote, "Another node's node.admin_listen")
            ->type_name("HOST:PORT")
            ->excludes("--runtime-dir");
    remote->needs(
        app_.add_option("--credentials", arguments_.credentials_dir, "An operator's, for --remote")
            ->type_name("DIR")
            ->needs(remote));
    app_.add_flag("--json", arguments_.json, "Print JSON");
    app_.set_version_flag("--version", "wharfctl " + std::string(kRelease));
    manual::AddOptions(app_);

    Add(app_, "status", "Show the daemon", ShowStatus);
    Add(app_, "devices", "List the RDMA ports and their GIDs", ShowDevices);
    Add(Add(app_, "clients", "List the attached processes (admin)", ShowClients), "evict",
        "End a client's workers and free its regions", EvictClient)
        .add_option("ID", arguments_.client)
        ->required();
    Add(app_, "tenants", "List what each tenant holds, and its quotas (admin)", ShowTenants);
    AddEndpointCommands(
        Add(app_, "endpoints", "List the clients' connections (admin)", ShowEndpoints));
    Add(app_, "peers", "List the connected nodes", ShowPeers);
    Add(app_, "lanes", "List what carries each class to each peer", ShowLanes);
    CLI::App& ah_cache = *app_.add_subcommand("ah-cache", "Show or flush the address handles");
    Add(ah_cache, "list", "List each with its peer, class, age and users", ShowAhCache);
    Add(ah_cache, "flush", "Resolve every peer again, losing nothing (admin)", FlushAhCache);
    Add(app_, "stats", "Show the counters", ShowStats);
    Add(app_, "watch", "Print events as they happen", WatchEvents);
    AddPolicyCommands(*app_.add_subcommand("policy", "Show or change the live policy"));
    AddTop();
    Add(app_, "doctor", "Check this node and the path to a peer, and say what to change", RunDoctor)
        .add_option("HOST", arguments_.peer, "HOST[:PORT] of a peer to probe (admin)");
    AddCredentialsCommands(*app_.add_subcommand("credentials", "Manage a cluster's credentials"));
  }

  int Run(int argc, char** argv) {
    CLI11_PARSE(app_, argc, argv);
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return 1;
    }
    const Output output = command_(arguments_);
    if (!output.ok()) {
      std::cerr << "wharfctl: " << output.status().message() << "\n";
      return 1;
    }
    if (!(std::cout << *output << std::flush)) {
      std::cerr << "wharfctl: cannot write to standard output\n";
      return 1;
    }
    return 0;
  }

 private:
  CLI::App& Add(CLI::App& parent, const char* name, const char* help, Command command) {
    // The innermost command is called back first.
    return *parent.add_subcommand(name, help)->callback([this, command] {
      command_ = command_ == nullptr ? command : command_;
    });
  }

  void AddTop() {
    CLI::App& top = Add(app_, "top", "Show live rates, queues and what they wait for", ShowTop);
    top.add_option("--interval", arguments_.interval, "Between readings")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.1, 3600.0).description(""))
        ->capture_default_str();
    top.add_option("--count", arguments_.count,
                   "Print this many and exit. Default: 1, but on a terminal go on until q");
  }

  void AddCredentialsCommands(CLI::App& credentials) {
    CLI::App& create =
        Add(credentials, "create", "Create one set, to copy to each node", WriteCredentials);
    create.add_option("DIR", arguments_.path)->required();
    create.add_flag("--admin", arguments_.for_admin, "Create those for remote administration");
    Add(credentials, "authority", "Create an authority, for a certificate per node", WriteAuthority)
        .add_option("DIR", arguments_.path)
        ->required();
    CLI::App& issue = Add(credentials, "issue", "Create one node's", WriteNodeCredentials);
    issue.add_option("AUTHORITY", arguments_.authority_dir, "A directory with ca.pem and ca.key")
        ->required();
    issue.add_option("NAME", arguments_.node_name, "The node's, for its certificate")->required();
    issue.add_option("DIR", arguments_.path)->required();
    issue.add_option("--days", arguments_.days, "How long it is valid")
        ->check(CLI::Range(1, kDefaultValidDays).description(""))
        ->capture_default_str();
  }

  void AddEndpointCommands(CLI::App& endpoints) {
    constexpr const char* kId = "CHANNEL:ENDPOINT, or CHANNEL for all of its endpoints";
    endpoints.add_option("--client", arguments_.client, "List only this client's");
    Add(endpoints, "close", "End them, on both sides", CloseEndpoints)
        .add_option("ID", arguments_.endpoints, kId)
        ->required();
    CLI::App& move = Add(endpoints, "move", "Move them to another class", MoveEndpoints);
    move.add_option("ID", arguments_.endpoints, kId)->required();
    move.add_option("CLASS", arguments_.traffic_class)->required();
  }

  CLI::App& AddChange(CLI::App& policy, const char* name, const char* help, Command command) {
    CLI::App& change = Add(policy, name, help, command);
    change.add_flag("--dry-run", arguments_.dry_run,
                    "Check and show the change, but do not make it");
    change.add_option("--if-revision", arguments_.if_revision, "Fail unless this one is in force");
    return change;
  }

  void AddPolicyCommands(CLI::App& policy) {
    Add(policy, "show", "Show each value and its origin", ShowPolicy);
    Add(policy, "history", "List the recent revisions", ShowPolicyHistory);
    Add(policy, "diff", "Show the live changes, or what applying FILE would change", DiffPolicy)
        .add_option("FILE", arguments_.path);
    AddChange(policy, "set", "Change values, all or none (admin)", SetPolicy)
        .add_option("SETTING", arguments_.words, "KEY=VALUE")
        ->required();
    AddChange(policy, "unset", "Drop live values, or delete classes and tenants (admin)",
              UnsetPolicy)
        .add_option("KEY", arguments_.words)
        ->required();
    AddChange(policy, "apply", "Replace the policy by a config file's (admin)", ApplyPolicy)
        .add_option("FILE", arguments_.path)
        ->required();
    AddChange(policy, "rollback", "Return to the previous revision, or another (admin)",
              RollBackPolicy)
        .add_option("REVISION", arguments_.revision);
  }

  CLI::App app_{"Inspects and configures this node's wharfd.", "wharfctl"};
  Arguments arguments_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace wharf::ctl

int main(int argc, char** argv) {
  try {
    return wharf::ctl::CommandLine().Run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "wharfctl: " << error.what() << "\n";
    return 1;
  }
}
