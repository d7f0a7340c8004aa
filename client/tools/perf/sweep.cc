#include "client/tools/perf/sweep.h"

#include <algorithm>
#include <array>
#include <iomanip>

#include "client/tools/perf/measure.h"
#include "proto/text/human.h"

namespace wharf::tools {
namespace {

constexpr auto kSweptSizes = std::to_array<uint64_t>(
    {8, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20});
// By default each size gets this part of a single run's count.
constexpr uint64_t kSweepDivisor = 8;

Plan AtSize(const Plan& given, uint64_t size_bytes) {
  Plan plan = given;
  plan.size_bytes = size_bytes;
  plan.count = 0;
  plan.FillDefaults();
  plan.count = given.count == 0 ? plan.count / kSweepDivisor : std::min(given.count, plan.count);
  plan.Validate();
  return plan;
}

std::string HumanFigure(const Figure& figure) {
  const std::string_view key = figure.key;
  if (key == "bytes_per_second") {
    return HumanBytes(static_cast<uint64_t>(figure.value)) + "/s";
  }
  return Fixed(figure.value, figure.value < 100 ? 2 : 0);
}

void PrintRow(std::ostream& out, const std::string& size, const std::string& count,
              const Result& result, auto cell) {
  out << std::setw(8) << size << std::setw(10) << count;
  for (const Figure& figure : result.figures) {
    const auto width = static_cast<int>(std::string_view(figure.key).size());
    out << "  " << std::setw(std::max(width, 10)) << cell(figure);
  }
  out << '\n' << std::flush;
}

}  // namespace

void Sweep(std::ostream& out, std::string_view test, const Plan& plan, const std::string& address,
           const std::string& traffic_class) {
  for (const uint64_t size : kSweptSizes) {
    if (size * plan.batch > kSweptSizes.back() || !out) {
      return;
    }
    const Plan step = AtSize(plan, size);
    const Result result = Measure(step, address, traffic_class);
    if (size == kSweptSizes.front()) {
      out << test << " over " << result.transport << " in class " << result.traffic_class
          << (plan.verify ? ", verified\n" : "\n");
      PrintRow(out, "size", "count", result, [](const Figure& figure) { return figure.key; });
    }
    PrintRow(out, HumanBytes(size), std::to_string(step.count), result, HumanFigure);
  }
}

}  // namespace wharf::tools
