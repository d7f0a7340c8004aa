/* An echo service and its caller.
 *
 *   echo serve NAME          echoes each message, until its first caller has left
 *   echo call ADDRESS TEXT   sends TEXT and prints the answer */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wharf/wharf.h>

enum { ECHO_TAG = 1 };

/* Sends of at most this length are never pending, so the buffer can be reused at once. */
static char buffer[WHARF_MAX_INLINE_BYTES];

static _Noreturn void fail(const char* cause) {
  fprintf(stderr, "echo: %s\n", cause);
  exit(EXIT_FAILURE);
}

static wharf_status_t check(wharf_status_t status) {
  if (status < 0) {
    fail(wharf_last_error());
  }
  return status;
}

/* Waits for an event of this type, or for the peer to close gracefully. Skips all others. */
static wharf_event_t await(wharf_worker_t* worker, wharf_event_type_t type) {
  wharf_event_t event = {0};
  while (event.type != type && event.status != WHARF_ERR_CLOSED) {
    check(wharf_wait(worker, &event, 1, WHARF_FOREVER));
    if (event.status != WHARF_OK && event.status != WHARF_ERR_CLOSED) {
      fail(wharf_status_string(event.status));
    }
  }
  return event;
}

static void send_message(wharf_worker_t* worker, wharf_endpoint_t to, const char* text,
                         size_t length) {
  wharf_status_t status = WHARF_OK;
  while ((status = check(wharf_send(worker, to, ECHO_TAG, text, length, NULL))) ==
         WHARF_WOULD_BLOCK) {
    await(worker, WHARF_EVENT_WRITABLE);
  }
  if (status == WHARF_PENDING) {
    await(worker, WHARF_EVENT_SEND);
  }
}

static wharf_event_t receive_message(wharf_worker_t* worker) {
  check(wharf_receive(worker, WHARF_ANY_ENDPOINT, ECHO_TAG, WHARF_EXACT_TAG, buffer, sizeof buffer,
                      NULL));
  return await(worker, WHARF_EVENT_RECEIVE);
}

static void serve(wharf_worker_t* worker, const char* name) {
  wharf_listener_t listener = 0;
  check(wharf_listen(worker, name, NULL, &listener));
  fprintf(stderr, "listening on %s\n", wharf_listener_address(worker, listener));
  const wharf_endpoint_t caller = await(worker, WHARF_EVENT_CONNECT_REQUEST).endpoint;
  check(wharf_accept(worker, caller, NULL));
  check(wharf_unlisten(worker, listener));

  wharf_event_t message;
  while ((message = receive_message(worker)).status == WHARF_OK) {
    send_message(worker, caller, buffer, message.length);
  }
}

static void call(wharf_worker_t* worker, const char* address, const char* text) {
  wharf_endpoint_t server = 0;
  check(wharf_connect(worker, address, NULL, &server));
  await(worker, WHARF_EVENT_CONNECTED);

  send_message(worker, server, text, strlen(text));
  const wharf_event_t answer = receive_message(worker);
  printf("%.*s\n", (int)answer.length, buffer);

  if (check(wharf_close(worker, server, WHARF_CLOSE_GRACEFUL, NULL)) == WHARF_PENDING) {
    await(worker, WHARF_EVENT_CLOSE);
  }
}

int main(int argc, char** argv) {
  const int serving = argc == 3 && strcmp(argv[1], "serve") == 0;
  if (!serving && !(argc == 4 && strcmp(argv[1], "call") == 0)) {
    fail("usage: echo serve NAME | echo call ADDRESS TEXT");
  }

  wharf_client_t* client = NULL;
  wharf_worker_t* worker = NULL;
  check(wharf_attach(NULL, &client));
  check(wharf_worker_create(client, NULL, &worker));
  if (serving) {
    serve(worker, argv[2]);
  } else {
    call(worker, argv[2], argv[3]);
  }
  wharf_detach(client);
  return EXIT_SUCCESS;
}
