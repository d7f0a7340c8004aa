// The daemon's replies as text for people and as JSON. Their strings are printable already.
#ifndef WHARF_CLIENT_TOOLS_WHARFCTL_RENDER_H_
#define WHARF_CLIENT_TOOLS_WHARFCTL_RENDER_H_

#include <string>

#include "wharf/control.h"

namespace wharf::ctl {

using Differences = google::protobuf::RepeatedPtrField<v1::Difference>;

std::string ToText(const v1::NodeStatus& status);
std::string ToText(const v1::DeviceList& list);
std::string ToText(const v1::ClientList& list);
std::string ToText(const v1::PeerList& list);
std::string ToText(const v1::LaneList& list);
std::string ToText(const v1::AddressHandleList& list);
std::string ToText(const v1::AddressHandleFlush& flush);
std::string ToText(const v1::Stats& stats);
std::string ToText(const v1::TenantList& list);
std::string ToText(const v1::EndpointList& list);
std::string ToText(const v1::MoveResult& result);
std::string ToText(const v1::Event& event);
std::string ToText(const v1::Diagnosis& diagnosis);
std::string ToText(const v1::PolicyState& state);
std::string ToText(const v1::PolicyHistory& history);
std::string ToText(const Differences& differences, const char* before, const char* after);

// Protobuf's mapping, as any gRPC tool prints it.
std::string ToJson(const google::protobuf::Message& message);
// One flat object of numbers, which that mapping would quote.
std::string ToJson(const v1::Stats& stats);
// On one line.
std::string ToJson(const v1::Event& event);
std::string ToJson(const v1::TrafficRates& rates);

}  // namespace wharf::ctl

#endif  // WHARF_CLIENT_TOOLS_WHARFCTL_RENDER_H_
