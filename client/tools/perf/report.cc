#include "client/tools/perf/report.h"

#include <iomanip>
#include <locale>
#include <string>

namespace wharf::tools {
namespace {

const char* MemoryName(const Plan& plan) {
  return kMemoryNames.at(static_cast<size_t>(plan.memory));
}

struct GroupedThousands : std::numpunct<char> {
  std::string do_grouping() const override { return "\3"; }
};

}  // namespace

void PrintText(std::ostream& out, std::string_view test, const Plan& plan, const Result& result) {
  out.imbue(std::locale(out.getloc(), new GroupedThousands));
  out << test << " over " << result.transport << " in class " << result.traffic_class << ": "
      << plan.count << " x ";
  if (plan.batch > 1) {
    out << plan.batch << " x ";
  }
  out << plan.size_bytes << " bytes, " << (plan.cold ? "cold " : "") << MemoryName(plan)
      << " memory" << (result.gpu_path.empty() ? "" : " by " + result.gpu_path)
      << (plan.verify ? ", verified" : "") << '\n';
  const int width = plan.memory == Memory::kCuda ? 34 : 20;
  for (const Figure& figure : result.figures) {
    out << "  " << std::left << std::setw(width) << figure.key << std::right << std::setw(16)
        << std::fixed << std::setprecision(figure.value < 1000 ? 2 : 0) << figure.value << '\n';
  }
}

void PrintJson(std::ostream& out, std::string_view test, const Plan& plan, const Result& result) {
  const auto field = [&](const char* key) -> std::ostream& {
    return out << ", " << std::quoted(key) << ": ";
  };
  out << std::boolalpha << std::fixed << std::setprecision(3);
  out << "{\"test\": " << std::quoted(test);
  field("transport") << std::quoted(result.transport);
  field("class") << std::quoted(result.traffic_class);
  field("size") << plan.size_bytes;
  field("count") << plan.count;
  field("batch") << plan.batch;
  field("window") << plan.window;
  field("memory") << std::quoted(MemoryName(plan));
  if (!result.gpu_path.empty()) {
    field("gpu_path") << std::quoted(result.gpu_path);
  }
  field("wait") << std::quoted(plan.sleep ? "sleep" : "spin");
  field("cold") << plan.cold;
  field("verified") << plan.verify;
  for (const Figure& figure : result.figures) {
    field(figure.key) << figure.value;
  }
  out << "}\n";
}

}  // namespace wharf::tools
