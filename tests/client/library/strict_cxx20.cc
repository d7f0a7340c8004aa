// Compiles only if the wrapper is ISO C++20, needs no other header before it, and is quiet under
// the warnings that applications commonly turn on.
#include "wharf/wharf.hpp"

namespace wharf {
namespace {

template <typename... Owners>
constexpr bool kMoveOnly =
    ((std::is_nothrow_move_constructible_v<Owners> && !std::is_copy_constructible_v<Owners>) &&
     ...);

static_assert(kMoveOnly<Client, Worker, Region, Listener, Endpoint, Message, ExportedRange>);

}  // namespace
}  // namespace wharf
