/* Wharf's result codes. They cross processes and nodes, so a value never changes its meaning. */
#ifndef WHARF_STATUS_H_
#define WHARF_STATUS_H_

/* NOLINTBEGIN(modernize-use-using, performance-enum-size): this header is C. */
typedef enum wharf_status {
  /* Done. No event follows. */
  WHARF_OK = 0,
  /* Accepted. Exactly one event follows. */
  WHARF_PENDING = 1,
  /* Not accepted, for want of room. An event says when to try again. */
  WHARF_WOULD_BLOCK = 2,

  /* The call itself. */
  WHARF_ERR_INVALID_ARGUMENT = -1,
  WHARF_ERR_NO_MEMORY = -2,
  WHARF_ERR_SYSTEM = -3,    /* The operating system refused something. */
  WHARF_ERR_LIMIT = -4,     /* A bound of the worker or the daemon is reached. */
  WHARF_ERR_BUSY = -5,      /* The object is still in use. */
  WHARF_ERR_FORKED = -6,    /* The object belongs to the parent process. */
  WHARF_ERR_NOT_FOUND = -7, /* No such message, receive or listener. */
  WHARF_ERR_CANCELLED = -8,
  WHARF_ERR_TRUNCATED = -9, /* The message was longer than the buffer. */
  WHARF_ERR_QUOTA = -10,    /* A quota of the tenant, or a cap of the node, is used up. */

  /* The local daemon. */
  WHARF_ERR_NO_DAEMON = -20,
  WHARF_ERR_DAEMON_LOST = -21,
  WHARF_ERR_VERSION = -22, /* The two sides have no protocol version in common. */

  /* Connecting. */
  WHARF_ERR_BAD_ADDRESS = -30,
  WHARF_ERR_NAME_IN_USE = -31,
  WHARF_ERR_UNKNOWN_NAME = -32,
  WHARF_ERR_UNKNOWN_CLASS = -33,
  WHARF_ERR_UNREACHABLE = -34,
  WHARF_ERR_CREDENTIALS = -35,
  WHARF_ERR_REJECTED = -36,

  /* How an endpoint ended. Only the first is clean. */
  WHARF_ERR_CLOSED = -40,           /* Closed gracefully: all that was sent has arrived. */
  WHARF_ERR_ABORTED = -41,          /* The peer forced it closed. */
  WHARF_ERR_PEER_EXITED = -42,      /* The peer's worker or process is gone. */
  WHARF_ERR_PEER_DAEMON_LOST = -43, /* The peer's daemon stopped or restarted. */
  WHARF_ERR_PEER_TIMEOUT = -44,     /* The peer's node stopped answering. */
  WHARF_ERR_PROTOCOL = -45,         /* A corrupt ring or frame. */
  WHARF_ERR_BAD_ENDPOINT = -46,     /* Not an endpoint of this worker, or one already closed. */
  WHARF_ERR_EVICTED = -47,          /* An operator ended it, or evicted one of its clients. */

  /* Remote memory. */
  WHARF_ERR_STALE_HANDLE = -50,   /* Revoked, freed, or from before a restart. */
  WHARF_ERR_FOREIGN_HANDLE = -51, /* Exported by someone other than the endpoint's peer. */
  WHARF_ERR_ACCESS_DENIED = -52,  /* The handle or the tenant lacks the right. */
  WHARF_ERR_OUT_OF_BOUNDS = -53,
  WHARF_ERR_MISALIGNED = -54,
  WHARF_ERR_PIN_LIMIT = -55, /* The daemon could not register the memory with the NIC. */

  /* GPUs. */
  WHARF_ERR_UNSUPPORTED_MEMORY = -70, /* This cannot be done with memory of that kind. */
  WHARF_ERR_GPU = -71                 /* The GPU or its driver failed. */
} wharf_status_t;
/* NOLINTEND(modernize-use-using, performance-enum-size) */

#endif /* WHARF_STATUS_H_ */
