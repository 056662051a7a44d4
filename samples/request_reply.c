/* Request and reply. Run `request_reply serve`, and beside it `request_reply ask apples`. */
#include <string.h>

#include "check.h"

/* The reply is committed together with the receipt of its request. */
static rm_status answer(rm_session *session, rm_message *request, void *context)
{
    (void)context;
    const char *item;
    if (rm_message_get_text(request, &item) != RM_OK || item == NULL)
        return rm_fail(RM_REJECT, "a request needs a text");
    char text[256];
    snprintf(text, sizeof text, "%.200s: in stock", item);
    rm_message *reply = NULL;
    rm_status status = rm_message_new_text(text, &reply);
    if (status == RM_OK)
        status = rm_session_reply(session, request, reply);
    rm_message_free(reply);
    return status;
}

static void serve(rm_connection *connection)
{
    rm_handler *handler;
    check(rm_handler_start(connection, "stock", answer, NULL, NULL, &handler));
    fputs("serving; press Enter to stop\n", stderr);
    getchar();
    rm_handler_free(handler);
}

static void ask(rm_connection *connection, const char *item)
{
    rm_session *session;
    rm_requestor *requestor;
    rm_message *request, *reply;
    const char *text;
    check(rm_session_open(connection, RM_AUTO_ACKNOWLEDGE, &session));
    check(rm_requestor_open(session, "stock", &requestor));
    check(rm_message_new_text(item, &request));
    rm_status status = rm_requestor_request(requestor, request, 30000, &reply);
    check(status == RM_NO_MESSAGE ? rm_fail(status, "nobody answered in 30 s") : status);
    check(rm_message_get_text(reply, &text));
    puts(text);
    rm_message_free(reply);
    rm_message_free(request);
}

int main(int argc, char **argv)
{
    bool serving = argc == 2 && strcmp(argv[1], "serve") == 0;
    if (!serving && (argc != 3 || strcmp(argv[1], "ask") != 0)) {
        fputs("usage: request_reply serve | request_reply ask ITEM\n", stderr);
        return 2;
    }
    rm_connection *connection;
    check(rm_connection_open(NULL, &connection));
    check(rm_queue_create(connection, "stock", NULL));
    check(rm_connection_start(connection));
    if (serving)
        serve(connection);
    else
        ask(connection, argv[2]);
    rm_connection_free(connection);
    return 0;
}
