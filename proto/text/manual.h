// A program's man page and shell completion, from the definition of its command line.
#ifndef WHARF_PROTO_TEXT_MANUAL_H_
#define WHARF_PROTO_TEXT_MANUAL_H_

#include <CLI/App.hpp>
#include <iostream>
#include <string>
#include <vector>

#include "proto/version.h"

namespace wharf::manual {

// "wharfctl policy set"
inline std::string PathOf(const CLI::App& command) {
  std::string path = command.get_name();
  for (const CLI::App* above = command.get_parent(); above != nullptr;
       above = above->get_parent()) {
    path.insert(0, above->get_name() + " ");
  }
  return path;
}

// Each is followed by its subcommands.
inline std::vector<const CLI::App*> AllCommands(const CLI::App& program) {
  std::vector<const CLI::App*> all = {&program};
  for (size_t i = 0; i < all.size(); ++i) {
    const std::vector<const CLI::App*> below = all[i]->get_subcommands({});
    all.insert(all.begin() + static_cast<std::ptrdiff_t>(i) + 1, below.begin(), below.end());
  }
  return all;
}

inline std::vector<const CLI::Option*> ShownOptions(const CLI::App& command) {
  return command.get_options(
      [](const CLI::Option* option) { return !option->get_group().empty(); });
}

// "FILE", or the "heap,region" of CLI11's "TEXT:{heap,region}".
inline std::string ValueOf(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  return open == std::string::npos ? type.substr(0, type.find(':'))
                                   : type.substr(open + 1, type.find('}') - open - 1);
}

inline std::string Roff(const std::string& text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    escaped += letter == '-' ? "\\-" : (letter == '\\' ? "\\e" : std::string(1, letter));
  }
  return escaped;
}

inline void PrintOptions(std::ostream& out, const CLI::App& command) {
  for (const CLI::Option* option : ShownOptions(command)) {
    const bool repeated = option == command.get_help_ptr() && command.get_parent() != nullptr;
    if (repeated || option->get_description().empty()) {
      continue;
    }
    out << ".TP\n\\fB" << Roff(option->get_name()) << "\\fR";
    if (!option->get_positional() && option->get_expected_min() > 0) {
      out << " \\fI" << Roff(ValueOf(*option)) << "\\fR";
    }
    out << "\n" << Roff(option->get_description());
    if (!option->get_default_str().empty()) {
      out << ". Default: " << Roff(option->get_default_str());
    }
    out << "\n";
  }
}

inline std::string Synopsis(const CLI::App& command) {
  std::string line = PathOf(command);
  for (const CLI::Option* option : ShownOptions(command)) {
    if (option->get_positional()) {
      const std::string name =
          option->get_name() + (option->get_items_expected_max() > 1 ? "..." : "");
      line += option->get_required() ? " " + name : " [" + name + "]";
    }
  }
  return Roff(line);
}

inline void PrintManPage(std::ostream& out, const CLI::App& program) {
  const std::vector<const CLI::App*> commands = AllCommands(program);
  out << ".TH " << program.get_name() << " 1 \"\" \"Wharf " << kRelease << "\"\n.nh\n.ad l\n"
      << ".SH NAME\n"
      << program.get_name() << " \\- " << program.get_description() << "\n.SH SYNOPSIS\n.B "
      << Synopsis(program) << (commands.size() > 1 ? "\nCOMMAND" : "") << "\n[OPTION...]\n"
      << ".SH OPTIONS\n";
  for (const CLI::App* command : commands) {
    if (command != &program) {
      out << (command == commands[1] ? ".SH COMMANDS\n" : "") << ".SS " << Synopsis(*command)
          << "\n"
          << Roff(command->get_description()) << "\n";
    }
    PrintOptions(out, *command);
  }
  out << ".SH SEE ALSO\nwharfd(1), wharfctl(1), wharf\\-cat(1), wharf\\-perf(1), and the manual in "
         "share/doc/wharf of the installation.\n";
}

inline void PrintBashCompletion(std::ostream& out, const CLI::App& program) {
  const std::string& name = program.get_name();
  out << "_" << name << "() {\n  local -A words values\n";
  for (const CLI::App* command : AllCommands(program)) {
    const std::string path = PathOf(*command);
    std::string words;
    for (const CLI::App* subcommand : command->get_subcommands({})) {
      words += " " + subcommand->get_name();
    }
    for (const CLI::App* owner = command; owner != nullptr;
         owner = owner->get_fallthrough() ? owner->get_parent() : nullptr) {
      for (const CLI::Option* option : ShownOptions(*owner)) {
        const bool has_value = option->get_expected_min() > 0;
        if (!option->get_positional()) {
          words += " " + option->get_name();
        }
        if (!option->get_positional() && has_value) {
          const bool has_choices = option->get_type_name().find('{') != std::string::npos;
          out << "  values['" << path << " " << option->get_name() << "']='"
              << (has_choices ? ValueOf(*option) : "") << "'\n";
        }
      }
    }
    out << "  words['" << path << "']='" << words << "'\n";
  }
  out << "  local path=" << name << R"( word
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ ${words[$path $word]+known} ]]; then path+=" $word"; fi
  done
  if [[ ${values[$path $3]+known} ]]; then
    mapfile -t COMPREPLY < <(compgen -W "${values[$path $3]//,/ }" -- "$2")
  elif [[ $2 == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "${words[$path]}" -- "$2")
  else
    mapfile -t COMPREPLY < <(compgen -W "${words[$path]}" -X '-*' -- "$2")
  fi
}
complete -o default -F _)"
      << name << " " << name << "\n";
}

// Adds two options that --help does not show. The build calls them.
inline void AddOptions(CLI::App& program) {
  const auto add = [&program](const char* name, void (*print)(std::ostream&, const CLI::App&)) {
    const auto print_and_leave = [&program, print] {
      print(std::cout, program);
      throw CLI::Success();
    };
    program.add_flag_callback(name, print_and_leave)->group("");
  };
  add("--man-page", PrintManPage);
  add("--bash-completion", PrintBashCompletion);
}

}  // namespace wharf::manual

#endif  // WHARF_PROTO_TEXT_MANUAL_H_
