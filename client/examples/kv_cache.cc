// Hands a request's KV cache from a prefill process to a decode process.
//
//   kv_cache decode NAME
//   kv_cache prefill ADDRESS
//
// Decode exports its pool and says which blocks it has set aside. Prefill scatters the cache into
// them with one batch, whose notification tells decode that all has landed. Decode's thread takes
// no part in the copy.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>
#include <wharf/wharf.hpp>

namespace {

constexpr size_t kBlockBytes = 16 * 1024;
constexpr uint32_t kPoolBlocks = 256;
constexpr uint32_t kRequestBlocks = 100;
constexpr uint64_t kReservationTag = 1;

struct Reservation {
  wharf::Handle pool;
  uint64_t request_id;
  std::array<uint32_t, kRequestBlocks> blocks;
};

wharf::MutableBytes BlockOf(const wharf::Region& pool, size_t block) {
  return pool.bytes().subspan(block * kBlockBytes, kBlockBytes);
}

// Stands in for the model.
std::byte ContentOf(size_t position) { return static_cast<std::byte>(position + 1); }

// Waits for an event of this type, and skips all others.
wharf::Event Await(wharf::Worker& worker, wharf_event_type_t type) {
  wharf::Event event = {};
  while (event.type != type) {
    worker.Wait({&event, 1});
    if (event.status != WHARF_OK && event.status != WHARF_ERR_CLOSED) {
      throw wharf::Error(event.status, wharf_status_string(event.status));
    }
  }
  return event;
}

// Starts an operation, again if it would block, and waits for its result.
void Complete(wharf::Worker& worker, wharf_event_type_t result, auto start) {
  wharf::Status status = WHARF_OK;
  while ((status = wharf::Check(start())) == WHARF_WOULD_BLOCK) {
    Await(worker, WHARF_EVENT_WRITABLE);
  }
  if (status == WHARF_PENDING) {
    Await(worker, result);
  }
}

void Decode(const wharf::Client& client, const std::string& name) {
  const wharf::Region pool = client.AllocateRegion(kPoolBlocks * kBlockBytes);
  wharf::Worker worker = client.CreateWorker();
  const wharf::Listener listener = worker.Listen(name);
  std::cerr << "listening on " + listener.address() + "\n";
  wharf::Endpoint prefill = worker.Accept(Await(worker, WHARF_EVENT_CONNECT_REQUEST));

  wharf::ExportedRange exported = worker.Export(pool.bytes(), WHARF_WRITE);
  Reservation reservation = {.pool = exported.handle(), .request_id = 42, .blocks = {}};
  for (uint32_t i = 0; i < kRequestBlocks; ++i) {
    reservation.blocks[i] = i * 37 % kPoolBlocks;  // A pool's free blocks lie scattered.
  }
  Complete(worker, WHARF_EVENT_SEND,
           [&] { return prefill.Send(kReservationTag, wharf::AsBytes(reservation)); });

  const uint64_t request_id = Await(worker, WHARF_EVENT_NOTIFICATION).immediate;
  Await(worker, WHARF_EVENT_ENDED);
  Complete(worker, WHARF_EVENT_REVOKE, [&] { return exported.Revoke(); });

  for (size_t i = 0; i < kRequestBlocks; ++i) {
    if (std::ranges::count(BlockOf(pool, reservation.blocks[i]), ContentOf(i)) != kBlockBytes) {
      throw std::runtime_error("block " + std::to_string(i) + " is damaged");
    }
  }
  std::cout << "request " << request_id << ": " << kRequestBlocks << " blocks arrived intact\n";
}

void Prefill(const wharf::Client& client, const std::string& address) {
  const wharf::Region cache = client.AllocateRegion(kRequestBlocks * kBlockBytes);
  Reservation reservation = {};
  wharf::Worker worker = client.CreateWorker();
  wharf::Endpoint decode = worker.Connect(address);
  Complete(worker, WHARF_EVENT_RECEIVE,
           [&] { return decode.Receive(kReservationTag, wharf::AsMutableBytes(reservation)); });

  std::vector<wharf::Block> blocks;
  for (size_t i = 0; i < kRequestBlocks; ++i) {
    std::ranges::fill(BlockOf(cache, i), ContentOf(i));
    blocks.push_back({.local = BlockOf(cache, i).data(),
                      .length = kBlockBytes,
                      .handle = &reservation.pool,
                      .offset = reservation.blocks[i] * kBlockBytes});
  }
  Complete(worker, WHARF_EVENT_PUT,
           [&] { return decode.PutAndNotify(blocks, reservation.request_id); });
  Complete(worker, WHARF_EVENT_CLOSE, [&] { return decode.Close(); });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::string role = argc == 3 ? argv[1] : "";
    if (role != "decode" && role != "prefill") {
      throw std::invalid_argument("usage: kv_cache decode NAME | kv_cache prefill ADDRESS");
    }
    const wharf::Client client;
    (role == "decode" ? Decode : Prefill)(client, argv[2]);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "kv_cache: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
