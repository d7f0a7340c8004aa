/* libwharf: messages and remote memory access through the node's wharfd.
 *
 * Threads. A client and its regions may be used from any thread. A worker, and all that it made,
 * belongs to one thread at a time; only wharf_wake() may be called beside it.
 *
 * Results. An operation returns WHARF_OK (done, no event), WHARF_PENDING (exactly one event will
 * carry its context), WHARF_WOULD_BLOCK, or an error. After the last two nothing was sent.
 * A pending operation owns its buffers until its event, but no array that describes them.
 *
 * Options. Every options pointer may be NULL, and a zeroed field means its default. Set `size` to
 * the struct's sizeof, so that the struct can grow. */
#ifndef WHARF_WHARF_H_
#define WHARF_WHARF_H_

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "wharf/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WHARF_API __attribute__((visibility("default")))

typedef struct wharf_client wharf_client_t;
typedef struct wharf_worker wharf_worker_t;
typedef struct wharf_region wharf_region_t;

/* Ids within one worker. Zero is never valid, and a stale id is refused. */
typedef uint64_t wharf_endpoint_t;
typedef uint64_t wharf_listener_t;
typedef uint64_t wharf_message_t;

#define WHARF_ANY_ENDPOINT UINT64_C(0)
#define WHARF_EXACT_TAG UINT64_MAX /* The mask under which every bit of a tag counts. */
#define WHARF_ANY_TAG UINT64_C(0)  /* The mask under which none does. */
#define WHARF_FOREVER INT64_C(-1)

/* Longer messages wait at the sender for a matching receive. */
#define WHARF_MAX_INLINE_BYTES 16384
#define WHARF_MAX_NAME_BYTES 128

/* ---- Errors ---------------------------------------------------------------------------------- */

/* A short, static description. */
WHARF_API const char* wharf_status_string(wharf_status_t status);
/* Whether the same request can succeed later, on a new endpoint or client if this one has ended. */
WHARF_API int wharf_status_is_retryable(wharf_status_t status);
/* The cause of the error that a call last returned on this thread. Valid until the next error. */
WHARF_API const char* wharf_last_error(void);

/* ---- Clients and workers --------------------------------------------------------------------- */

enum {
  /* A promise: every buffer that is not plain host memory lies in a region of this client, or in
   * a range given to wharf_announce_memory(). Then the GPU driver is asked about no others. */
  WHARF_ANNOUNCES_ALL = 1
};

typedef struct wharf_attach_options {
  size_t size;
  /* Default: $WHARF_RUNTIME_DIR, else /run/wharf, else $XDG_RUNTIME_DIR/wharf. */
  const char* runtime_dir;
  /* How long to wait for a daemon to appear, or WHARF_FOREVER. Default: not at all. */
  int64_t wait_ns;
  uint64_t flags;
} wharf_attach_options_t;

WHARF_API wharf_status_t wharf_attach(const wharf_attach_options_t* options,
                                      wharf_client_t** client);
/* Also destroys the client's remaining workers and regions. */
WHARF_API void wharf_detach(wharf_client_t* client);

#define WHARF_NO_SPIN INT64_C(-2)

typedef struct wharf_worker_options {
  size_t size;
  /* How long wharf_wait() polls before it sleeps: a time, WHARF_FOREVER or WHARF_NO_SPIN.
   * Default: the node's policy. */
  int64_t spin_ns;
  /* Memory for messages that no receive has matched. Past it, their senders get no new credit.
   * Default: 16 MiB. */
  size_t max_unexpected_bytes;
} wharf_worker_options_t;

WHARF_API wharf_status_t wharf_worker_create(wharf_client_t* client,
                                             const wharf_worker_options_t* options,
                                             wharf_worker_t** worker);
/* Completed sends are still delivered. Open endpoints end as WHARF_ERR_PEER_EXITED. Pending
 * operations get no event. It returns once nothing but a borrower can touch their buffers, and does
 * not wait for pending revocations. */
WHARF_API void wharf_worker_destroy(wharf_worker_t* worker);
/* An opaque string that wharf_connect() takes. Such connections are accepted without asking. */
WHARF_API const char* wharf_worker_address(const wharf_worker_t* worker);

/* ---- Events ---------------------------------------------------------------------------------- */

typedef enum wharf_event_type {
  /* Results of pending operations, with the operation's context. */
  WHARF_EVENT_SEND = 1,
  WHARF_EVENT_RECEIVE = 2,
  WHARF_EVENT_PUT = 3,
  WHARF_EVENT_GET = 4,
  WHARF_EVENT_ATOMIC = 5,
  WHARF_EVENT_FLUSH = 6,
  WHARF_EVENT_REVOKE = 7,
  WHARF_EVENT_CLOSE = 8,
  WHARF_EVENT_MOVE = 9,

  /* Someone asks to connect: accept or reject `endpoint`. The context is the listener's. */
  WHARF_EVENT_CONNECT_REQUEST = 16,
  /* Someone connected to this worker's address. `endpoint` is open. */
  WHARF_EVENT_ACCEPTED = 17,

  /* News of an endpoint, with the endpoint's context. */
  WHARF_EVENT_CONNECTED = 18,
  /* It failed to connect, or ended; `status` says how. Messages that arrived can still be
   * received, and wharf_close() is still owed. */
  WHARF_EVENT_ENDED = 19,
  /* An operation that answered WHARF_WOULD_BLOCK is worth another try. */
  WHARF_EVENT_WRITABLE = 20,
  /* A put with WHARF_NOTIFY has landed here. `immediate` is its value, `length` its size. */
  WHARF_EVENT_NOTIFICATION = 21,
  /* Another worker has begun to use its paired endpoint with this one. `endpoint` is open. */
  WHARF_EVENT_PAIRED = 22,

  /* The daemon is gone. Open endpoints on this node go on; all others have ended. */
  WHARF_EVENT_DAEMON_LOST = 32,
  /* A new daemon has this worker, its address, listeners and regions. Export regions again. */
  WHARF_EVENT_DAEMON_BACK = 33,
  /* The new daemon refused a listener; `status` says why. The context is the listener's, and
   * wharf_unlisten() is still owed. */
  WHARF_EVENT_LISTENER_LOST = 34
} wharf_event_type_t;

enum {
  WHARF_EVENT_HAS_IMMEDIATE = 1,
  /* The failed operation may have taken effect, in whole or in part. Without it: not sent. */
  WHARF_EVENT_OUTCOME_UNKNOWN = 2,
  /* `data` is the sender's own buffer. */
  WHARF_EVENT_ZERO_COPY = 4
};

typedef struct wharf_event {
  uint16_t type; /* A wharf_event_type_t. */
  uint16_t flags;
  wharf_status_t status;
  void* context;
  wharf_endpoint_t endpoint;
  /* The rest describe a message. `length` is as sent, also when truncated. */
  uint64_t tag;
  uint64_t length;
  uint64_t immediate;
  const void* data;        /* Of wharf_borrow(). */
  wharf_message_t message; /* Of wharf_borrow() and wharf_claim(). */
} wharf_event_t;

/* Does a bounded amount of work, and never waits for a peer's progress. It does wait for the local
 * daemon's answer when it first meets a peer or region of this node, or needs staging memory.
 * Returns the number of events stored, or a negative wharf_status_t. */
WHARF_API int wharf_progress(wharf_worker_t* worker, wharf_event_t* events, int capacity);
/* Makes progress until there is an event. Returns 0 after the timeout or a wharf_wake(). */
WHARF_API int wharf_wait(wharf_worker_t* worker, wharf_event_t* events, int capacity,
                         int64_t timeout_ns);
/* A descriptor for epoll or poll, owned by the worker. Do not read it. */
WHARF_API int wharf_worker_fd(const wharf_worker_t* worker);
/* Call last before sleeping on the descriptor. WHARF_OK: it turns readable when there is work.
 * WHARF_ERR_BUSY: there is work now, so call wharf_progress() and then this again. */
WHARF_API wharf_status_t wharf_arm(wharf_worker_t* worker);
/* Ends the current or next sleep, and at worst one more. Safe from any thread or signal handler. */
WHARF_API void wharf_wake(wharf_worker_t* worker);

/* ---- Endpoints ------------------------------------------------------------------------------- */

/* Names are per tenant and node: letters, digits and "._-:", at most WHARF_MAX_NAME_BYTES. */
WHARF_API wharf_status_t wharf_listen(wharf_worker_t* worker, const char* name, void* context,
                                      wharf_listener_t* listener);
/* HOST:PORT/NAME, or NAME where the daemon has no network port. NULL for an unknown listener. */
WHARF_API const char* wharf_listener_address(const wharf_worker_t* worker,
                                             wharf_listener_t listener);
/* Frees the name. Endpoints that came through it stay. */
WHARF_API wharf_status_t wharf_unlisten(wharf_worker_t* worker, wharf_listener_t listener);

typedef struct wharf_connect_options {
  size_t size;
  const char* traffic_class; /* Default: the tenant's default class. */
  void* context;
} wharf_connect_options_t;

/* `address` is [HOST[:PORT]/]NAME[@TENANT] or a worker's. Returns WHARF_PENDING; then comes
 * WHARF_EVENT_CONNECTED or WHARF_EVENT_ENDED. Until then receives can be posted, and operations
 * that send would block. With 4096 connects pending, this call would block until one ends. */
WHARF_API wharf_status_t wharf_connect(wharf_worker_t* worker, const char* address,
                                       const wharf_connect_options_t* options,
                                       wharf_endpoint_t* endpoint);
/* For programs without connections: the one paired endpoint that two workers have in each class,
 * whichever uses it first. It opens without the other worker's progress, and stays open as long as
 * both live: wharf_close() answers WHARF_ERR_BUSY until it has ended. `address` is a worker's.
 * Returns as wharf_connect() does; or WHARF_OK, leaving the context alone, if this worker has the
 * endpoint already, in whatever state. */
WHARF_API wharf_status_t wharf_pair(wharf_worker_t* worker, const char* address,
                                    const wharf_connect_options_t* options,
                                    wharf_endpoint_t* endpoint);
/* The endpoint is open at once. */
WHARF_API wharf_status_t wharf_accept(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                      void* context);
/* Gives the endpoint up; no wharf_close() is owed. */
WHARF_API wharf_status_t wharf_reject(wharf_worker_t* worker, wharf_endpoint_t endpoint);

typedef enum wharf_close_mode {
  /* Finishes pending operations first. WHARF_OK in its event: the peer's worker has it all. */
  WHARF_CLOSE_GRACEFUL = 0,
  /* Cancels pending operations, and completes after their events. */
  WHARF_CLOSE_FORCE = 1
} wharf_close_mode_t;

/* Gives the id up. While a graceful close is pending, a forced one may still cut it short: that
 * returns WHARF_OK, and the first one's event follows. Forcing an open endpoint closed drops its
 * unmatched messages. Otherwise the inline ones stay, for receives from WHARF_ANY_ENDPOINT, and
 * longer ones fail at their sender. */
WHARF_API wharf_status_t wharf_close(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                     wharf_close_mode_t mode, void* context);

/* Moves both directions of an endpoint to another class, with order kept. Pending operations finish
 * in the old class. It needs the other worker's progress, and for one round trip sends would block
 * on both sides. If it fails the endpoint stays as it was: with WHARF_ERR_BUSY if another move, by
 * the peer or an operator, is under way. A paired endpoint cannot move. */
WHARF_API wharf_status_t wharf_endpoint_move(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                             const char* traffic_class, void* context);

typedef struct wharf_endpoint_info {
  size_t size; /* Set by the caller. */
  /* WHARF_PENDING while connecting, WHARF_OK while open, else how it ended. */
  wharf_status_t status;
  /* Whether the two processes map each other's regions. */
  int shares_memory;
  void* context;
  /* The strings are never NULL, and are valid until the next call on the worker. */
  const char* transport; /* As it connected: "shm", "tcp", "rc", "dc", "srd" or "ud". Else empty. */
  const char* traffic_class;
  const char* peer_address; /* The other worker's. */
  const char* error;        /* Why it ended, in words. */
} wharf_endpoint_info_t;

WHARF_API wharf_status_t wharf_endpoint_query(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                              wharf_endpoint_info_t* info);
WHARF_API wharf_status_t wharf_endpoint_set_context(wharf_worker_t* worker,
                                                    wharf_endpoint_t endpoint, void* context);

/* ---- Messages -------------------------------------------------------------------------------- */

/* Up to WHARF_MAX_INLINE_BYTES a send is never pending. A completed send is delivered even if the
 * process exits at once. Buffers inside a region are recognised, and moved with fewer copies. */
WHARF_API wharf_status_t wharf_send(wharf_worker_t* worker, wharf_endpoint_t endpoint, uint64_t tag,
                                    const void* data, size_t length, void* context);

enum {
  WHARF_SEND_IMMEDIATE = 1,
  /* Stay pending, whatever the length, until a receive has matched or a borrower has returned the
   * message. With a buffer in a region, this is a loan. */
  WHARF_SEND_RENDEZVOUS = 2,
  /* Stay pending until the other worker has the whole message: in a receive's buffer or, if it is
   * inline, kept for one. Unlike a flush, this needs no progress there after the receive's event.
   */
  WHARF_SEND_CONFIRMED = 4
};

typedef struct wharf_send_options {
  size_t size;
  uint32_t flags;
  uint64_t immediate;
} wharf_send_options_t;

WHARF_API wharf_status_t wharf_sendv(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                     uint64_t tag, const struct iovec* parts, size_t count,
                                     const wharf_send_options_t* options, void* context);

/* Takes the oldest message whose tag equals `tag` in the bits of `mask`. Never completes inline.
 * On an ended endpoint it fails, with the endpoint's status, once no message is left to match. */
WHARF_API wharf_status_t wharf_receive(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                                       uint64_t mask, void* buffer, size_t capacity, void* context);
WHARF_API wharf_status_t wharf_receivev(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                                        uint64_t mask, const struct iovec* parts, size_t count,
                                        void* context);
/* Ends the oldest unmatched receive that has this context, with an event that says
 * WHARF_ERR_CANCELLED. WHARF_ERR_NOT_FOUND if there is none. */
WHARF_API wharf_status_t wharf_cancel(wharf_worker_t* worker, void* context);

/* Describes the message that such a receive would take now, or returns WHARF_ERR_NOT_FOUND.
 * It sees what earlier progress brought in. */
WHARF_API wharf_status_t wharf_probe(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                                     uint64_t mask, wharf_event_t* found);
/* As wharf_probe(), and sets the message aside for wharf_receive_claimed() or wharf_release(). */
WHARF_API wharf_status_t wharf_claim(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                                     uint64_t mask, wharf_event_t* found);
WHARF_API wharf_status_t wharf_receive_claimed(wharf_worker_t* worker, wharf_message_t message,
                                               const struct iovec* parts, size_t count,
                                               void* context);

/* A receive with no buffer: its event points at the message, read-only until wharf_release().
 * That is the sender's own buffer for a loan between processes that share memory; else a copy. */
WHARF_API wharf_status_t wharf_borrow(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                                      uint64_t mask, void* context);
/* Returns a borrowed message, or discards a claimed one. */
WHARF_API wharf_status_t wharf_release(wharf_worker_t* worker, wharf_message_t message);

/* Completes when all earlier operations on the endpoint have reached the other worker or its
 * memory. It needs the peer's progress only if messages were sent since the last flush. */
WHARF_API wharf_status_t wharf_flush(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                     void* context);

/* ---- Regions and handles --------------------------------------------------------------------- */

/* Zeroed, page-aligned memory that the daemon and the NIC can reach. A child does not inherit it.
 */
WHARF_API wharf_status_t wharf_region_allocate(wharf_client_t* client, size_t length,
                                               wharf_region_t** region);
/* Seals a memfd made with MFD_ALLOW_SEALING against resizing, and maps all of it at a new address.
 * The descriptor stays the caller's. */
WHARF_API wharf_status_t wharf_region_import(wharf_client_t* client, int memfd,
                                             wharf_region_t** region);
WHARF_API void* wharf_region_data(const wharf_region_t* region);
WHARF_API size_t wharf_region_size(const wharf_region_t* region);
/* Its handles go stale, but accesses under way are not awaited: revoke first if an imported memfd
 * stays in use. As with free(), no pending operation may have a buffer in it; while one has opened
 * it to the daemon or a peer, that is detected and refused with WHARF_ERR_BUSY. */
WHARF_API wharf_status_t wharf_region_free(wharf_region_t* region);

enum {
  WHARF_READ = 1,
  WHARF_WRITE = 2,
  WHARF_ATOMIC = 4,
  /* Set by wharf_export() outside a region: only the exporting worker serves the handle, during
   * its progress calls. */
  WHARF_NEEDS_PROGRESS = 256,
  /* Set for device and managed memory, which refuses atomics. */
  WHARF_ON_GPU = 512,
  /* The ways, if any, in which device memory is reached without its worker's progress. */
  WHARF_GPU_IPC = 1024, /* From device memory of a process that shares memory with this one. */
  WHARF_GPU_NIC = 2048  /* By RDMA. */
};

/* Plain bytes: send it to the peer in any way. Only the key is trusted. */
typedef struct wharf_handle {
  uint64_t key[2];
  uint64_t length;
  uint32_t flags;
  uint32_t reserved;
} wharf_handle_t;

/* Lets peers of this client that hold the handle reach these bytes, with these rights. */
WHARF_API wharf_status_t wharf_export(wharf_worker_t* worker, void* data, size_t length,
                                      uint32_t rights, wharf_handle_t* handle);
/* Exports under a number, for peers that can be told only 64 bits or must know them beforehand.
 * Whoever has an endpoint to this worker and guesses the number has the rights. The worker serves
 * it, also inside a region. WHARF_ERR_NAME_IN_USE if the worker has that number already. */
WHARF_API wharf_status_t wharf_export_numbered(wharf_worker_t* worker, void* data, size_t length,
                                               uint32_t rights, uint64_t number);
/* The handle of any worker's export with this number, to reach or revoke it. Its length and rights
 * are checked only by that worker. */
WHARF_API wharf_handle_t wharf_numbered_handle(uint64_t number);
/* Completes when nothing can touch the bytes through this handle any more. */
WHARF_API wharf_status_t wharf_revoke(wharf_worker_t* worker, const wharf_handle_t* handle,
                                      void* context);

/* ---- One-sided operations -------------------------------------------------------------------- */

/* These are unordered until a fence. A completed put has landed. Offsets count from the start of
 * the exported range. */
WHARF_API wharf_status_t wharf_put(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                   const void* data, size_t length, const wharf_handle_t* handle,
                                   uint64_t offset, void* context);
WHARF_API wharf_status_t wharf_get(wharf_worker_t* worker, wharf_endpoint_t endpoint, void* buffer,
                                   size_t length, const wharf_handle_t* handle, uint64_t offset,
                                   void* context);

typedef struct wharf_block {
  void* local;
  size_t length;
  const wharf_handle_t* handle;
  uint64_t offset;
} wharf_block_t;

enum {
  /* Raise WHARF_EVENT_NOTIFICATION at the peer once this put and all earlier operations on the
   * endpoint have landed. None is raised if this put fails. Nor is one, and this put ends as
   * WHARF_ERR_CANCELLED, if an earlier put fails whose event came after this call. */
  WHARF_NOTIFY = 1,
  /* Raise it once this put alone has landed, whatever becomes of earlier operations. */
  WHARF_NOTIFY_ALONE = 2
};

typedef struct wharf_put_options {
  size_t size;
  uint32_t flags;
  uint64_t immediate;
} wharf_put_options_t;

/* One result for all blocks: the first error, if there is any. */
WHARF_API wharf_status_t wharf_put_batch(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                         const wharf_block_t* blocks, size_t count,
                                         const wharf_put_options_t* options, void* context);
WHARF_API wharf_status_t wharf_get_batch(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                         const wharf_block_t* blocks, size_t count, void* context);

/* On an aligned 64-bit word; atomic against each other and against the CPU's own atomics.
 * `previous`, which may be NULL, holds the word's old value on completion. */
WHARF_API wharf_status_t wharf_fetch_add(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                         const wharf_handle_t* handle, uint64_t offset,
                                         uint64_t addend, uint64_t* previous, void* context);
WHARF_API wharf_status_t wharf_swap(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                    const wharf_handle_t* handle, uint64_t offset, uint64_t value,
                                    uint64_t* previous, void* context);
WHARF_API wharf_status_t wharf_compare_swap(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                            const wharf_handle_t* handle, uint64_t offset,
                                            uint64_t expected, uint64_t value, uint64_t* previous,
                                            void* context);

enum {
  WHARF_ATOMIC_ADD = 1,
  WHARF_ATOMIC_SWAP = 2,
  WHARF_ATOMIC_COMPARE_SWAP = 3,
  WHARF_ATOMIC_AND = 4,
  WHARF_ATOMIC_OR = 5,
  WHARF_ATOMIC_XOR = 6
};

typedef struct wharf_atomic {
  uint32_t kind;
  uint32_t word_bytes; /* 4 or 8. A 32-bit word takes the low halves of the next two. */
  uint64_t operand;
  uint64_t expected; /* Of WHARF_ATOMIC_COMPARE_SWAP. */
} wharf_atomic_t;

/* The general form of those three. `previous` is NULL, or has room for the word. */
WHARF_API wharf_status_t wharf_apply_atomic(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                            const wharf_handle_t* handle, uint64_t offset,
                                            const wharf_atomic_t* atomic, void* previous,
                                            void* context);

/* Later one-sided operations on the endpoint start after the earlier ones end. Never pending. */
WHARF_API wharf_status_t wharf_fence(wharf_worker_t* worker, wharf_endpoint_t endpoint);

/* ---- GPUs ------------------------------------------------------------------------------------ */

/* Every call takes any of these types, and finds out which it has. What follows is optional. */
typedef enum wharf_memory_type {
  WHARF_MEMORY_UNKNOWN = 0,
  WHARF_MEMORY_HOST = 1,
  WHARF_MEMORY_DEVICE = 2,
  WHARF_MEMORY_MANAGED = 3,
  WHARF_MEMORY_PINNED = 4 /* Host memory that kernels and asynchronous copies may be using. */
} wharf_memory_type_t;

/* Any other device is the driver's ordinal. */
#define WHARF_UNKNOWN_DEVICE (-1)

/* For allocators. Announce a range once it is allocated, and withdraw it before it is freed. Ranges
 * do not overlap. If the type or the device is unknown, the driver is asked each time. */
WHARF_API wharf_status_t wharf_announce_memory(wharf_client_t* client, const void* data,
                                               size_t length, wharf_memory_type_t type, int device);
/* Ends the announcement that starts at `data`, and releases the memory's registration unless it is
 * in use, also if it was never announced. WHARF_ERR_NOT_FOUND if there was neither to end. */
WHARF_API wharf_status_t wharf_withdraw_memory(wharf_client_t* client, const void* data);

/* Vouches for all buffers of the worker's later calls, so that none is looked up.
 * WHARF_MEMORY_UNKNOWN ends that. An unknown device is the calling thread's current one. */
WHARF_API wharf_status_t wharf_state_memory(wharf_worker_t* worker, wharf_memory_type_t type,
                                            int device);

typedef enum wharf_order {
  /* The default: all streams of the buffer's context, and of the calling thread's. */
  WHARF_AFTER_ALL_WORK = 0,
  /* `handle` is a CUstream or a cudaStream_t. NULL is the default stream. */
  WHARF_AFTER_STREAM = 1,
  /* A CUevent or cudaEvent_t. Leave it as recorded until the operations have their results. */
  WHARF_AFTER_EVENT = 2,
  WHARF_AFTER_NOTHING = 3
} wharf_order_t;

/* Chooses the GPU work that the worker's later operations wait for, before they touch device,
 * managed or pinned memory. Each waits for what was queued before its own call. An inline send and
 * an export wait in the call; all others are pending meanwhile. Kernels that are launched after an
 * operation's event, or after a notification, see its data. */
WHARF_API wharf_status_t wharf_order_after(wharf_worker_t* worker, wharf_order_t after,
                                           void* handle);

/* A region of zeroed device memory, registered for as long as it lives. wharf_region_free() answers
 * WHARF_ERR_BUSY until its exports are revoked. */
WHARF_API wharf_status_t wharf_region_allocate_device(wharf_client_t* client, int device,
                                                      size_t length, wharf_region_t** region);

typedef struct wharf_memory_info {
  size_t size; /* Set by the caller. */
  wharf_memory_type_t type;
  int device;
  uint32_t paths; /* WHARF_GPU_IPC and WHARF_GPU_NIC. */
  /* Why memory on a GPU lacks the second; else empty. Valid until the next call on the worker. */
  const char* why_staged;
} wharf_memory_info_t;

/* What a transfer would find out about these bytes. Like one, it registers device memory. */
WHARF_API wharf_status_t wharf_memory_query(wharf_worker_t* worker, const void* data, size_t length,
                                            wharf_memory_info_t* info);

/* ---- Counters -------------------------------------------------------------------------------- */

typedef struct wharf_worker_stats {
  size_t size; /* Set by the caller. */
  uint64_t endpoints;
  uint64_t endpoint_extensions;
  uint64_t channels;
  uint64_t pending_operations; /* Posted receives among them. */
  uint64_t unexpected_messages;
  uint64_t unexpected_bytes;
  /* Bytes of rendezvous messages and one-sided operations that this worker's CPU has copied. */
  uint64_t bulk_bytes_copied;
  /* Bytes of this worker's device and managed buffers that it has moved: through host memory, from
   * or to a peer's GPU, and by the NIC. */
  uint64_t gpu_bytes_staged;
  uint64_t gpu_bytes_ipc;
  uint64_t gpu_bytes_nic;
  uint64_t gpu_registrations; /* Of the whole client. */
  uint64_t driver_lookups;    /* Buffers whose type the GPU driver was asked for. */
} wharf_worker_stats_t;

WHARF_API wharf_status_t wharf_worker_query(const wharf_worker_t* worker,
                                            wharf_worker_stats_t* stats);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* WHARF_WHARF_H_ */
