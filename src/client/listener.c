/* Listeners: the session's thread gives each receiver that has one its turn. */
#include "client/receiver.h"
#include "client/worker.h"

typedef struct rota {
    uint64_t turns;
    rmi_time retry_at; /* after a failure, when every listener is tried again */
} rota;

static void retry_soon(rota *turns)
{
    if (turns->retry_at == RMI_NEVER)
        turns->retry_at = rmi_deadline(RMI_RETRY_MS);
}

/* The ready receiver that has waited longest, in use and entered; NULL if there is none. */
static rm_receiver *enter_next(rm_session *session, rota *turns)
{
    bool retry = turns->retry_at != RMI_NEVER && rmi_now() >= turns->retry_at;
    if (retry)
        turns->retry_at = RMI_NEVER;
    rm_receiver *next = NULL;
    pthread_mutex_lock(&session->mutex);
    for (rmi_part *part = TAILQ_FIRST(&session->parts); part != NULL; part = TAILQ_NEXT(part, link)) {
        rm_receiver *receiver = (rm_receiver *)part;
        if (part->type != &rmi_receiver_type || part->closing || receiver->listener == NULL)
            continue;
        if (retry)
            receiver->ready = true;
        if (receiver->ready && (next == NULL || receiver->last_turn < next->last_turn))
            next = receiver;
    }
    if (next != NULL) {
        next->last_turn = ++turns->turns;
        next->part.uses++;
    }
    pthread_mutex_unlock(&session->mutex);
    return next;
}

/* Gives a failed listener's message back, so that no later commit or acknowledgement can consume it. */
static void undo(rm_session *session, rmi_unit *unit, const rmi_error *reason, int deliveries)
{
    rmi_return how = rmi_callback_verdict(session, reason);
    if (rmi_session_acknowledges_itself(session)) {
        rmi_unit_rollback(unit, &how);
        return;
    }
    /* In these modes JMS has the next message delivered. The clock's low digits are noise enough. */
    if (how.kind == RMI_RETURN_COUNTED)
        how.delay_ms =
            rmi_backoff_ms(&(rm_handler_options)RM_HANDLER_OPTIONS_INIT, deliveries, (uint64_t)rmi_now());
    rmi_unit_undo_callback(unit, &how);
    session->lender = NULL;
}

/* Returns what went wrong for the library; the listener's own failure is not that. */
static rm_status deliver_one(rm_receiver *receiver, rota *turns)
{
    rm_session *session = receiver->part.session;
    rmi_unit *unit = session->mode == RM_TRANSACTED ? &session->main : &session->deliveries;
    rm_message *message = NULL;
    receiver->ready = false;
    rmi_unit_begin_callback(unit);
    RMI_TRY(rmi_unit_take(unit, session, receiver->consumer, 0, &message));
    receiver->ready = true;
    int deliveries = rmi_delivery_count(message);

    rmi_error reason;
    rmi_callback_begin(session);
    rm_status result = receiver->listener(session, message, receiver->listener_context);
    rmi_callback_end(session, result, &reason);
    rm_message_free(message);

    /* A message that goes back at once, uncounted, would otherwise come again without a pause. */
    if (rmi_thread_self()->held_up &&
        (rmi_session_acknowledges_itself(session) ? result != RM_OK : unit->was_undone)) {
        receiver->ready = false;
        retry_soon(turns);
    }
    if (result != RM_OK)
        undo(session, unit, &reason, deliveries);
    else if (rmi_session_acknowledges_itself(session))
        return session->mode == RM_AUTO_ACKNOWLEDGE ? rmi_unit_commit(unit, NULL)
                                                    : rmi_unit_commit_later(unit);
    return RM_OK;
}

static void *run_listeners(void *argument)
{
    rm_session *session = argument;
    rota turns = {.retry_at = RMI_NEVER};
    while (rmi_session_enter_to_deliver(session)) {
        rm_receiver *receiver = enter_next(session, &turns);
        if (receiver == NULL) {
            rmi_session_leave(session, RM_OK);
            rmi_session_await_ring(session, turns.retry_at);
            continue;
        }
        rm_status status = deliver_one(receiver, &turns);
        rmi_receiver_note_outcome(receiver, status);
        if (status != RM_OK && status != RM_NO_MESSAGE)
            retry_soon(&turns);
        rmi_part_leave(&receiver->part, RM_OK);
    }
    rmi_session_release(session);
    return NULL;
}

static rm_status prepare_for_listener(rm_receiver *receiver)
{
    rm_session *session = receiver->part.session;
    if (session->kind != RMI_SESSION_PLAIN)
        return rmi_fail(RM_UNSUPPORTED, "a listener needs a session of its own: not a handler's, an XA "
                                        "session, or one on the application's handle");
    if (receiver->descriptor >= 0)
        return rmi_fail(RM_ILLEGAL_STATE, "a receiver has a listener or a descriptor, not both");
    RMI_TRY(rmi_session_start_thread(session, run_listeners));
    return rmi_receiver_switch(receiver, RMI_TAKER_LISTENER);
}

rm_status rm_receiver_set_listener(rm_receiver *receiver, rm_listener listener, void *context)
{
    RMI_TRY(rmi_part_enter((rmi_part *)receiver));
    rm_status status =
        listener != NULL ? prepare_for_listener(receiver) : rmi_receiver_switch(receiver, RMI_TAKER_CALL);
    if (status == RM_OK) {
        receiver->listener = listener;
        receiver->listener_context = listener != NULL ? context : NULL;
        receiver->ready = true;
        rmi_session_ring(receiver->part.session);
    }
    return rmi_part_leave(&receiver->part, status);
}

rm_status rm_receiver_get_listener(rm_receiver *receiver, rm_listener *out_listener, void **out_context)
{
    RMI_REQUIRE(out_listener);
    RMI_TRY(rmi_part_enter((rmi_part *)receiver));
    *out_listener = receiver->listener;
    if (out_context != NULL)
        *out_context = receiver->listener_context;
    return rmi_part_leave(&receiver->part, RM_OK);
}
