// Times connecting with UCX as `wharf-perf connect` does with Wharf, which ucx_perftest cannot.
//
//   ucx_connect COUNT -p PORT        serves one run
//   ucx_connect COUNT -p PORT HOST   prints the same two figures, as JSON
//
// UCX is given every advantage that Wharf has: the server's worker address is known before the
// clock starts, no listener is involved, and the further endpoints are pipelined.
#define _POSIX_C_SOURCE 200809L

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <ucp/api/ucp.h>

enum { kAddressBytes = 4096, kWindow = 256 };

static const ucp_request_param_t kDefaults;

static void require(int condition, const char* step) {
  if (!condition) {
    fprintf(stderr, "ucx_connect: cannot %s\n", step);
    exit(1);
  }
}

static double now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static ucp_worker_h create_worker(void) {
  const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
  const ucp_worker_params_t defaults = {0};
  ucp_context_h context = NULL;
  ucp_worker_h worker = NULL;
  require(ucp_init(&features, NULL, &context) == UCS_OK &&
              ucp_worker_create(context, &defaults, &worker) == UCS_OK,
          "create a worker");
  return worker;
}

static void await(ucp_worker_h worker, ucs_status_ptr_t request) {
  require(!UCS_PTR_IS_ERR(request), "start an operation");
  if (request != NULL) {
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
      ucp_worker_progress(worker);
    }
    require(ucp_request_check_status(request) == UCS_OK, "finish an operation");
    ucp_request_free(request);
  }
}

static void receive(ucp_worker_h worker, void* buffer, size_t capacity) {
  await(worker, ucp_tag_recv_nbx(worker, buffer, capacity, 0, 0, &kDefaults));
}

static ucp_ep_h connect_to(ucp_worker_h worker, const void* address) {
  const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                .address = address};
  ucp_ep_h endpoint = NULL;
  require(ucp_ep_create(worker, &peer, &endpoint) == UCS_OK, "create an endpoint");
  return endpoint;
}

static ucs_status_ptr_t send_word(ucp_ep_h endpoint) {
  static const uint64_t kWord = 0;
  return ucp_tag_send_nbx(endpoint, &kWord, sizeof kWord, 0, &kDefaults);
}

static void serve(int control, long count) {
  ucp_worker_h worker = create_worker();
  ucp_address_t* own = NULL;
  size_t length = 0;
  require(ucp_worker_get_address(worker, &own, &length) == UCS_OK &&
              send(control, own, length, 0) == (ssize_t)length && shutdown(control, SHUT_WR) == 0,
          "send the address");

  char message[kAddressBytes];
  receive(worker, message, sizeof message);
  ucp_ep_h client = connect_to(worker, message);
  await(worker, send_word(client));
  for (long i = 1; i < count; ++i) {
    receive(worker, message, sizeof message);
  }
  await(worker, send_word(client));
  while (recv(control, message, 1, MSG_DONTWAIT) != 0) {
    ucp_worker_progress(worker);
  }
}

static void measure(int control, long count) {
  char server[kAddressBytes];
  require(recv(control, server, sizeof server, MSG_WAITALL) > 0, "receive the address");

  const double start = now_us();
  ucp_worker_h worker = create_worker();
  ucp_address_t* own = NULL;
  size_t length = 0;
  uint64_t answer = 0;
  require(ucp_worker_get_address(worker, &own, &length) == UCS_OK, "get the address");
  await(worker, ucp_tag_send_nbx(connect_to(worker, server), own, length, 0, &kDefaults));
  receive(worker, &answer, sizeof answer);
  const double answered = now_us();

  ucs_status_ptr_t sends[kWindow] = {0};
  for (long i = 1; i < count + kWindow; ++i) {
    await(worker, sends[i % kWindow]);
    sends[i % kWindow] = i < count ? send_word(connect_to(worker, server)) : NULL;
  }
  receive(worker, &answer, sizeof answer);
  printf("{\"first_message_us\": %f, \"connect_us\": %f}\n", answered - start,
         count > 1 ? (now_us() - answered) / (double)(count - 1) : 0);
}

int main(int argc, char** argv) {
  require(argc == 4 || argc == 5, "run without: COUNT -p PORT [HOST]");
  const long count = strtol(argv[1], NULL, 10);
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)strtol(argv[3], NULL, 10))};
  const struct sockaddr* generic = (const struct sockaddr*)&address;
  const int control = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  if (argc == 4) {
    require(setsockopt(control, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                bind(control, generic, sizeof address) == 0 && listen(control, 1) == 0,
            "listen");
    serve(accept(control, NULL, NULL), count);
  } else {
    require(inet_pton(AF_INET, argv[4], &address.sin_addr) == 1 &&
                connect(control, generic, sizeof address) == 0,
            "reach the server");
    measure(control, count);
  }
  return 0;
}
