#include <rm/sender.h>
#include <string.h>

#include "base/text.h"
#include "client/check.h"
#include "client/session.h"

struct rm_sender {
    rmi_part part;
    char name[RM_MAX_QUEUE_NAME_BYTES + 1]; /* as it was opened, which may be an alias; "" for none */
    rmi_queue queue;                        /* without a name, that of the current send */
    rm_delivery_mode delivery_mode;
    int priority;
    int64_t ttl_ms;
    rm_choice async;
};

static const rmi_part_type sender_type = {.name = "sender"};

static rm_status open_sender(rm_session *session, const char *queue, rm_sender **out)
{
    rm_sender *sender = rmi_part_new(session, &sender_type, sizeof *sender);
    if (sender == NULL)
        return rmi_no_memory();
    sender->delivery_mode = RM_PERSISTENT;
    sender->priority = RM_DEFAULT;
    sender->ttl_ms = RM_DEFAULT;
    sender->queue.options = (rm_queue_options)RM_QUEUE_OPTIONS_INIT;
    rm_status status = RM_OK;
    if (queue != NULL) {
        /* A callback opens its senders anew for each message. */
        status = (session->calling_back ? rmi_queue_find_recent : rmi_queue_find)(session->connection->store,
                                                                                  queue, &sender->queue);
        rmi_text_copy(sender->name, sizeof sender->name, queue);
    }
    RMI_TRY(rmi_part_adopt(&sender->part, status));
    *out = sender;
    return RM_OK;
}

rm_status rm_sender_open(rm_session *session, const char *queue, rm_sender **out)
{
    RMI_REQUIRE(out);
    *out = NULL;
    RMI_TRY(rmi_session_enter(session));
    return rmi_session_leave(session, open_sender(session, queue, out));
}

static rm_status check_delivery_mode(rm_delivery_mode mode)
{
    if (mode != RM_PERSISTENT && mode != RM_NON_PERSISTENT)
        return rmi_fail(RM_INVALID, "%d is not a delivery mode", (int)mode);
    return RM_OK;
}

static rm_status check_priority(int priority)
{
    if (priority != RM_DEFAULT && (priority < 0 || priority > 9))
        return rmi_fail(RM_INVALID, "a priority runs from 0 to 9, not %d", priority);
    return RM_OK;
}

static rm_status check_ttl(int64_t ttl_ms)
{
    return ttl_ms == RM_DEFAULT ? RM_OK : rmi_check_duration("a time to live", ttl_ms);
}

static rm_status check_options(const rm_send_options *options)
{
    if (options->delivery_mode != 0)
        RMI_TRY(check_delivery_mode(options->delivery_mode));
    RMI_TRY(check_priority(options->priority));
    RMI_TRY(check_ttl(options->ttl_ms));
    RMI_TRY(rmi_check_range("a fingerprint", options->dedup_fingerprint, 0, INT64_MAX));
    return rmi_check_duration("a delay", options->delay_ms);
}

static int64_t first_chosen(int64_t of_send, int64_t of_sender, int64_t of_queue)
{
    if (of_send != RM_DEFAULT)
        return of_send;
    return of_sender != RM_DEFAULT ? of_sender : of_queue;
}

static rm_status find_queue(rm_sender *sender, const char *named)
{
    rmi_store *store = sender->part.session->connection->store;
    if (sender->name[0] == '\0' && named == NULL)
        return rmi_fail(RM_UNSUPPORTED, "this sender has no queue, so each send must name one");
    if (sender->name[0] == '\0')
        return rmi_queue_find_recent(store, named, &sender->queue);
    if (named != NULL)
        return rmi_fail(RM_UNSUPPORTED, "this sender is for queue '%s', so a send cannot name one",
                        sender->name);
    /* An alias may have been pointed at another queue. */
    if (strcmp(sender->name, sender->queue.name) != 0)
        return rmi_queue_find_recent(store, sender->name, &sender->queue);
    rmi_queue_refresh(store, &sender->queue);
    return RM_OK;
}

/* A message that keeps its headers has what is left of its own time to live, and its own delivery mode. */
static rm_status read_kept_headers(const rm_message *message, rmi_stamp *stamp)
{
    int64_t expiration_ms = 0;
    RMI_TRY(rm_message_get_expiration(message, &expiration_ms));
    int64_t now_ms = rmi_wall_ms();
    if (expiration_ms == 0 || expiration_ms > now_ms + RMI_LONGEST_MS)
        stamp->ttl_ms = 0;
    else
        stamp->ttl_ms = expiration_ms > now_ms ? expiration_ms - now_ms : -1;
    return rm_message_get_delivery_mode(message, &stamp->delivery_mode);
}

static rm_status send_message(rm_sender *sender, rm_message *message, const rm_send_options *options)
{
    rm_session *session = sender->part.session;
    rm_connection *connection = session->connection;
    rmi_unit *unit = NULL;
    RMI_TRY(find_queue(sender, options->queue));
    RMI_TRY(rmi_session_unit(session, false, &unit));

    const rm_queue_options *queue = &sender->queue.options;
    rmi_stamp stamp = {
        .queue = sender->queue.name,
        .delivery_mode = options->delivery_mode != 0 ? options->delivery_mode : sender->delivery_mode,
        .priority = (int)first_chosen(options->priority, sender->priority, queue->default_priority),
        .ttl_ms = first_chosen(options->ttl_ms, sender->ttl_ms, queue->default_ttl_ms),
        .user_id = rmi_store_user(connection->store),
        .app_id = connection->config->app_id,
        .transaction_id = session->kind == RMI_SESSION_ON_HANDLE ? NULL : rmi_unit_id(unit),
        .keep_headers = options->keep_headers};
    RMI_TRY(rmi_message_stamp(message, &stamp));
    if (options->keep_headers)
        RMI_TRY(read_kept_headers(message, &stamp));

    rmi_send_terms terms = {.ttl_ms = stamp.ttl_ms,
                            .delay_ms = options->delay_ms,
                            .dedup_key = options->dedup_key,
                            .dedup_fingerprint = options->dedup_fingerprint,
                            .by_reference = session->options.by_reference};
    rm_status status = rmi_work_send(unit->work, &sender->queue, message, &terms);
    bool async = (sender->async == RM_ON || (sender->async == RM_AS_QUEUE && queue->async_send)) &&
                 (unit->transactional || stamp.delivery_mode == RM_NON_PERSISTENT) &&
                 session->kind != RMI_SESSION_ON_HANDLE;
    if (status == RM_OK && !unit->transactional)
        status = async ? rmi_unit_commit_later(unit) : rmi_unit_commit(unit, NULL);
    if (async && status != RM_OK)
        rmi_report_async_failures(&connection->reports, 1, status, sender->queue.name);
    if (async && unit->transactional)
        rmi_unit_note_async(unit, &connection->reports, sender->queue.name, status);
    return status;
}

rm_status rm_sender_send_with(rm_sender *sender, rm_message *message, const rm_send_options *options)
{
    RMI_REQUIRE(sender);
    RMI_REQUIRE(message);
    rm_send_options chosen = RM_SEND_OPTIONS_INIT;
    if (options != NULL) {
        RMI_TRY(rmi_options_read(&chosen, options));
        RMI_TRY(check_options(&chosen));
    }
    RMI_TRY(rmi_part_enter(&sender->part));
    rm_status status = send_message(sender, message, &chosen);
    if (sender->part.session->options.by_reference && rmi_message_get_freeze(message) == RMI_NOT_FROZEN)
        rmi_message_freeze(message, RMI_FROZEN_SENT);
    return rmi_part_leave(&sender->part, status);
}

rm_status rm_sender_send(rm_sender *sender, rm_message *message)
{
    return rm_sender_send_with(sender, message, NULL);
}

rm_status rm_sender_get_queue(rm_sender *sender, const char **out)
{
    RMI_REQUIRE(out);
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    *out = sender->name[0] != '\0' ? sender->name : NULL;
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_set_delivery_mode(rm_sender *sender, rm_delivery_mode mode)
{
    RMI_TRY(check_delivery_mode(mode));
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    sender->delivery_mode = mode;
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_get_delivery_mode(rm_sender *sender, rm_delivery_mode *out)
{
    RMI_REQUIRE(out);
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    *out = sender->delivery_mode;
    return rmi_part_leave(&sender->part, RM_OK);
}

static const rm_queue_options *queue_defaults(const rm_sender *sender)
{
    static const rm_queue_options without_queue = RM_QUEUE_OPTIONS_INIT;
    return sender->name[0] != '\0' ? &sender->queue.options : &without_queue;
}

rm_status rm_sender_set_priority(rm_sender *sender, int priority)
{
    RMI_TRY(check_priority(priority));
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    sender->priority = priority;
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_get_priority(rm_sender *sender, int *out)
{
    RMI_REQUIRE(out);
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    *out = (int)first_chosen(RM_DEFAULT, sender->priority, queue_defaults(sender)->default_priority);
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_set_ttl(rm_sender *sender, int64_t ttl_ms)
{
    RMI_TRY(check_ttl(ttl_ms));
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    sender->ttl_ms = ttl_ms;
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_get_ttl(rm_sender *sender, int64_t *out_ms)
{
    RMI_REQUIRE(out_ms);
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    *out_ms = first_chosen(RM_DEFAULT, sender->ttl_ms, queue_defaults(sender)->default_ttl_ms);
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_set_async(rm_sender *sender, rm_choice async)
{
    RMI_TRY(rmi_check_choice(async));
    RMI_TRY(rmi_part_enter((rmi_part *)sender));
    sender->async = async;
    return rmi_part_leave(&sender->part, RM_OK);
}

rm_status rm_sender_close(rm_sender *sender)
{
    RMI_REQUIRE(sender);
    return rmi_part_close(&sender->part);
}

void rm_sender_free(rm_sender *sender)
{
    if (sender != NULL)
        rmi_part_free(&sender->part);
}
