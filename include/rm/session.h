/** @file
 *  A session: one thread's sends and receives, and their transaction. */
#ifndef RM_SESSION_H
#define RM_SESSION_H

#include <rm/status.h>

RM_BEGIN_DECLS

typedef enum rm_session_mode {
    RM_TRANSACTED = 0,
    RM_AUTO_ACKNOWLEDGE = 1,
    RM_CLIENT_ACKNOWLEDGE = 2,
    RM_DUPS_OK_ACKNOWLEDGE = 3
} rm_session_mode;

typedef struct rm_session_options {
    size_t size;
    bool shareable;    /**< joins its thread's managed transaction; see <rm/transaction.h> */
    bool by_reference; /**< bodies pass within the process without a copy, and messages are frozen */
} rm_session_options;

#define RM_SESSION_OPTIONS_INIT                  \
    {                                            \
        sizeof(rm_session_options), false, false \
    }

/* The connection owns the session until rm_session_free(). NULL @p options are the defaults. */
RM_API rm_status rm_session_open(rm_connection *connection, rm_session_mode mode, rm_session **out);
RM_API rm_status rm_session_open_with(rm_connection *connection, rm_session_mode mode,
                                      const rm_session_options *options, rm_session **out);

/** The mode that it was opened with. */
RM_API rm_status rm_session_get_mode(rm_session *session, rm_session_mode *out);

/** RM_OK means that all is on disk. Any other status but RM_IN_DOUBT means that all was rolled back. */
RM_API rm_status rm_session_commit(rm_session *session);
/** Discards the sends and the SQL, and redelivers the received messages at once and in order. */
RM_API rm_status rm_session_rollback(rm_session *session);

typedef enum rm_rollback_cause {
    /** Counted. After its last delivery a message is dead, unless others were received with it, since any
     *  of them may be the one at fault. */
    RM_ROLLBACK_FAILED = 0,
    RM_ROLLBACK_POSTPONED = 1,   /**< not counted */
    RM_ROLLBACK_INTERRUPTED = 2, /**< counted, but never dead for it */
    RM_ROLLBACK_REJECTED = 3     /**< dead at once */
} rm_rollback_cause;

/** For a delay: as long as a handler with the default options waits after this many deliveries. */
#define RM_BACK_OFF (-1)

typedef struct rm_rollback_options {
    size_t size;
    rm_rollback_cause cause;
    int64_t delay_ms;  /**< until the next delivery, or RM_BACK_OFF */
    const char *error; /**< kept with each message as its last error; may be NULL */
} rm_rollback_options;

#define RM_ROLLBACK_OPTIONS_INIT                                           \
    {                                                                      \
        sizeof(rm_rollback_options), RM_ROLLBACK_FAILED, RM_BACK_OFF, NULL \
    }

/** Rolls back, and returns the received messages as a handler would. NULL @p options are the defaults. */
RM_API rm_status rm_session_rollback_with(rm_session *session, const rm_rollback_options *options);
/** Has the commit keep the messages received so far for at least @p keep_ms, as a queue's `keep_ms` does. */
RM_API rm_status rm_session_keep(rm_session *session, int64_t keep_ms);

/** Without a transaction: redelivers all that is unacknowledged. */
RM_API rm_status rm_session_recover(rm_session *session);
/** Returns the last @p count unacknowledged messages to their queues as if they had not been received:
 *  the deliveries are not counted. The rest of the transaction stays open. */
RM_API rm_status rm_session_hand_back(rm_session *session, size_t count);
/** Moves the last unacknowledged message to the dead queue at once, with @p reason as its last error. The
 *  rest of the transaction stays open. */
RM_API rm_status rm_session_reject(rm_session *session, const char *reason);
/** How many sends of the session's last commit stored nothing because of their deduplication key. Without a
 *  transaction each synchronous send is a commit. */
RM_API rm_status rm_session_get_duplicates(rm_session *session, size_t *out);
/** Under RM_CLIENT_ACKNOWLEDGE, acknowledges all that the message's session has delivered. */
RM_API rm_status rm_message_acknowledge(rm_message *message);

/** Rolls back, and closes all that the session opened. Any thread may call it, twice too. */
RM_API rm_status rm_session_close(rm_session *session);
/** Closes, then releases the session and all that it opened. Accepts NULL. */
RM_API void rm_session_free(rm_session *session);

RM_END_DECLS

#endif
