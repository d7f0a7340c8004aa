#include "client/tools/wharfctl/rates.h"

#include <langinfo.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cmath>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "proto/text/human.h"

namespace wharf::ctl {
namespace {

using Rate = v1::TrafficRates::Row;

constexpr size_t kMaxHistory = 60;
constexpr std::array kSections = {"class", "tenant", "client", "peer"};
// All of a line but its name and its graph.
constexpr size_t kFigureColumns = 55;
constexpr size_t kMinGraphColumns = 8;

double BothWays(const Rate& rate) {
  return rate.sent_bytes_per_second() + rate.received_bytes_per_second();
}

// The one that holds up the most, or nothing.
std::string MainWait(const v1::Traffic::Row& row) {
  std::pair<uint32_t, std::string> most;
  for (const auto& [reason, count] : row.waiting()) {
    most = std::max(most, {count, reason});
  }
  return most.second;
}

Rate Between(const v1::Traffic::Row& before, const v1::Traffic::Row& after, double seconds) {
  Rate rate;
  rate.set_by(after.by());
  rate.set_name(after.name());
  rate.set_queued_bytes(static_cast<double>(after.queued_bytes()));
  rate.set_waiting_for(MainWait(after));
  if (seconds > 0) {
    const auto sent = static_cast<double>(after.bytes_sent() - before.bytes_sent());
    const auto received = static_cast<double>(after.bytes_received() - before.bytes_received());
    rate.set_sent_bytes_per_second(sent / seconds);
    rate.set_received_bytes_per_second(received / seconds);
    if (sent > 0) {
      rate.set_delay_seconds((after.queued_byte_seconds() - before.queued_byte_seconds()) / sent);
    }
  }
  return rate;
}

bool TerminalSpeaksUtf8() {
  static const locale_t locale = newlocale(LC_CTYPE_MASK, "", nullptr);
  return locale != nullptr && std::string_view(nl_langinfo_l(CODESET, locale)) == "UTF-8";
}

// Scaled to its own peak. Only zero is blank.
std::string Graph(const std::deque<double>& history, size_t columns) {
  constexpr std::array kBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array kAscii = {" ", "_", ".", "-", "~", "=", "+", "*", "#"};
  constexpr double kTop = kBlocks.size() - 1;
  const auto& levels = TerminalSpeaksUtf8() ? kBlocks : kAscii;
  const auto first = history.end() - static_cast<ptrdiff_t>(std::min(columns, history.size()));
  const double peak = std::max(1.0, *std::max_element(first, history.end()));
  std::string graph;
  for (auto value = first; value != history.end(); ++value) {
    graph += levels[static_cast<size_t>(std::ceil(*value / peak * kTop))];
  }
  return graph;
}

std::string Line(size_t name_columns, const std::string& name,
                 const std::array<std::string, 6>& cells) {
  const std::string line =
      absl::StrFormat("%-*s %9s %9s %9s %7s  %-14s %s", name_columns, name.substr(0, name_columns),
                      cells[0], cells[1], cells[2], cells[3], cells[4], cells[5]);
  return absl::StrCat(absl::StripTrailingAsciiWhitespace(line), "\n");
}

std::string Amount(double bytes) {
  return bytes < 1 ? "-" : HumanBytes(static_cast<uint64_t>(bytes));
}

}  // namespace

void Rates::Add(v1::Traffic reading) {
  const bool continues = reading.node_id() == reading_.node_id() &&
                         reading.uptime_seconds() > reading_.uptime_seconds();
  const double seconds = continues ? reading.uptime_seconds() - reading_.uptime_seconds() : 0;
  std::map<Key, Row> before;
  for (const Row& row : reading_.rows()) {
    before[{row.by(), row.name()}] = row;
  }
  std::map<Key, std::deque<double>> history;
  latest_.Clear();
  latest_.set_seconds(seconds);
  for (const Row& row : reading.rows()) {
    const Key key = {row.by(), row.name()};
    // A client that had no channel for a moment counts from zero again.
    if (row.bytes_sent() < before[key].bytes_sent() ||
        row.bytes_received() < before[key].bytes_received()) {
      before[key].Clear();
    }
    const Rate& rate = *latest_.add_rows() = Between(before[key], row, seconds);
    std::deque<double>& own = history[key] = std::move(history_[key]);
    own.push_back(BothWays(rate));
    if (own.size() > kMaxHistory) {
      own.pop_front();
    }
  }
  std::ranges::stable_sort(*latest_.mutable_rows(), std::greater(), [](const Rate& rate) {
    return std::pair(BothWays(rate) > 0 || !rate.waiting_for().empty(), BothWays(rate));
  });
  for (const auto& [name, value] : reading.counters()) {
    (*latest_.mutable_counters())[name] = static_cast<double>(value);
  }
  history_ = std::move(history);
  reading_ = std::move(reading);
}

std::string Rates::DrawTable(size_t lines, size_t columns) const {
  size_t name_columns = 0;
  std::map<std::string, std::vector<const Rate*>> sections;
  for (const Rate& rate : latest_.rows()) {
    sections[rate.by()].push_back(&rate);
    name_columns = std::max(name_columns, rate.name().size());
  }
  const size_t room = std::max(columns, size_t{80}) - kFigureColumns;
  name_columns = std::clamp(name_columns, size_t{12}, room - kMinGraphColumns);

  // The same cap for each section: the highest that fits beside their headings and gaps.
  const auto height = [&](size_t cap) {
    size_t total = 0;
    for (const auto& [by, rows] : sections) {
      total += 2 + std::min(rows.size(), cap);
    }
    return total;
  };
  auto cap = static_cast<size_t>(latest_.rows_size());
  while (cap > 1 && height(cap) > lines) {
    cap = std::min(cap - 1, lines);
  }

  std::string text;
  for (const char* by : kSections) {
    const std::vector<const Rate*>& rows = sections[by];
    if (rows.empty()) {
      continue;
    }
    const std::string omitted = rows.size() > cap ? absl::StrCat(" +", rows.size() - cap) : "";
    text += "\n" + Line(name_columns, absl::AsciiStrToUpper(by) + omitted,
                        {"SENT/s", "RECV/s", "QUEUED", "DELAY", "WAITS FOR", "HISTORY"});
    for (size_t i = 0; i < std::min(rows.size(), cap); ++i) {
      const Rate& rate = *rows[i];
      const std::string wait = absl::StrReplaceAll(rate.waiting_for(), {{"_", " "}});
      text += Line(
          name_columns, rate.name(),
          {Amount(rate.sent_bytes_per_second()), Amount(rate.received_bytes_per_second()),
           Amount(rate.queued_bytes()),
           rate.has_delay_seconds() ? HumanSeconds(rate.delay_seconds()) : "-",
           wait.empty() ? "-" : wait, Graph(history_.at({by, rate.name()}), room - name_columns)});
    }
  }
  return text;
}

std::string Rates::Draw(size_t lines, size_t columns) const {
  const auto count = [&](const char* name) {
    const auto found = reading_.counters().find(name);
    return found == reading_.counters().end() ? 0 : found->second;
  };
  std::string text = absl::StrCat(
      reading_.node_name(), ": clients ", count("clients"), ", channels ", count("channels"),
      ", links ", count("links"), ", QPs ", count("qps_live"), ", regions ",
      HumanBytes(count("region_bytes")), ", lane errors ", count("lane_errors"), "\n",
      "AH cache:  entries ", count("ah_cache_entries"), ", hits ", count("ah_cache_hits"),
      ", misses ", count("ah_cache_misses"), ", invalidations ", count("ah_cache_invalidations"),
      "\n", "DCI pools: DCIs ", count("dcis_live"), ", waits for one ", count("dci_waits"),
      ", taken back ", count("dcis_taken_back"), "\n",
      reading_.is_partial() ? "Tenants and clients are shown to administrators only.\n" : "");
  const auto used = static_cast<size_t>(std::ranges::count(text, '\n'));
  return text + (latest_.rows().empty() ? "\nNo client has connected through the daemon yet.\n"
                                        : DrawTable(lines - std::min(lines, used), columns));
}

}  // namespace wharf::ctl
