/* Compiles only if the header is ISO C11 and needs no other before it. */
#include "wharf/wharf.h"

/* Programs store and exchange these, so their layout is part of the ABI. */
_Static_assert(sizeof(wharf_handle_t) == 32, "a handle's size changed");
_Static_assert(sizeof(wharf_event_t) == 64, "an event's size changed");
_Static_assert(sizeof(wharf_status_t) == 4, "a status's size changed");
