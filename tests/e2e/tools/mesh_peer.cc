// One process of an all-to-all exchange: mesh_peer NAME ADDRESS...
//
// It listens on NAME and awaits SIGUSR1. Then it greets each ADDRESS in each of two classes, and
// says when as many different greetings have reached it. Its endpoints stay open until it is
// killed.
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>
#include <wharf/wharf.hpp>

namespace {

constexpr std::array kClasses = {"gold", "bulk"};

std::string Greeting(const std::string& address, const std::string& traffic_class) {
  return "hello " + address + " in " + traffic_class;
}

class MeshPeer {
 public:
  explicit MeshPeer(const std::string& name) : listener_(worker_.Listen(name)) {
    std::cerr << "listening on " + listener_.address() + "\n";
  }

  [[noreturn]] void Run(const std::vector<std::string>& addresses) {
    for (const std::string& address : addresses) {
      for (const char* traffic_class : kClasses) {
        const auto id = worker_.Connect(address, {.traffic_class = traffic_class}).Release().id();
        greetings_[id] = Greeting(address, traffic_class);
        wharf::Check(worker_.Borrow({}));
      }
    }
    for (wharf::Event event = {};;) {
      worker_.Wait({&event, 1});
      if (event.status != WHARF_OK) {
        throw std::runtime_error(worker_.endpoint(event.endpoint).Query().error);
      }
      if (event.type == WHARF_EVENT_CONNECT_REQUEST) {
        worker_.Accept(event).Release();
      } else if (event.type == WHARF_EVENT_CONNECTED || event.type == WHARF_EVENT_WRITABLE) {
        const wharf::Bytes greeting = wharf::AsBytes(greetings_.at(event.endpoint));
        wharf::Check(worker_.endpoint(event.endpoint).Send(0, greeting));
      } else if (event.type == WHARF_EVENT_RECEIVE) {
        Hear(worker_.Hold(event));
      }
    }
  }

 private:
  void Hear(const wharf::Message& message) {
    const std::string text(reinterpret_cast<const char*>(message.data().data()),
                           message.data().size());
    const std::string own_address = listener_.address();
    const wharf_endpoint_info_t from = worker_.endpoint(message.event().endpoint).Query();
    if (text != Greeting(own_address, from.traffic_class) ||
        !heard_.emplace(from.peer_address, from.traffic_class).second) {
      throw std::runtime_error("a stray or repeated greeting: " + text);
    }
    if (heard_.size() == greetings_.size()) {
      std::cerr << "heard from all\n";
    }
  }

  wharf::Client client_;
  wharf::Worker worker_ = client_.CreateWorker({.spin = wharf::kNoSpin});
  wharf::Listener listener_;
  std::map<wharf_endpoint_t, std::string> greetings_;
  std::set<std::pair<std::string, std::string>> heard_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3) {
      throw std::invalid_argument("usage: mesh_peer NAME ADDRESS...");
    }
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, nullptr);
    MeshPeer peer(argv[1]);
    sigwaitinfo(&go, nullptr);
    peer.Run({argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "mesh_peer: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
