/* What the library knows of the calling thread. Its address is the thread's identity. */
#ifndef RMI_CLIENT_THREAD_H
#define RMI_CLIENT_THREAD_H

#include <rm/status.h>
#include <stdatomic.h>

typedef struct rmi_thread {
    unsigned generation;
    bool in_callback;    /* a listener's or a handler's */
    atomic_bool waiting; /* in a callback, and waiting for another session's thread */
    /* The unit that it last received into, outside a callback. Only the address is used. */
    const struct rmi_unit *last_taker;
    bool held_up; /* since then, one of its sends or commits has failed for a cause that will pass */
    /* The managed transaction: the thread's own, or that of the handler whose callback it runs. */
    struct rmi_unit *managed;
    struct rmi_association *associations; /* with XA resource managers */
} rmi_thread;

/* A forked child starts afresh: its parent's transactions are not its own. */
rmi_thread *rmi_thread_self(void);

/* Has the two functions below called when this thread ends. */
rm_status rmi_thread_watch_exit(rmi_thread *self);
void rmi_transaction_abandon(rmi_thread *self);
void rmi_xa_abandon(rmi_thread *self);

#endif
