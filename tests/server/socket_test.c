/* reply_timeout needs a connection's socket, which looks like any that the application opens meanwhile. */
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "server/common.h"
#include "support/proxy.h"

static atomic_int decoys_left, decoy_port, connect_ms;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define PARAMETERS                                                                                        \
    (SQLHDBC handle, SQLHWND window, SQLCHAR * string, SQLSMALLINT size, SQLCHAR * out, SQLSMALLINT room, \
     SQLSMALLINT * out_size, SQLUSMALLINT prompt)
SQLRETURN __real_SQLDriverConnect PARAMETERS;
SQLRETURN __wrap_SQLDriverConnect PARAMETERS;

SQLRETURN __wrap_SQLDriverConnect PARAMETERS
{
    if (decoys_left > 0) {
        struct sockaddr_in server = {AF_INET, htons((uint16_t)decoy_port), {htonl(INADDR_LOOPBACK)}, {0}};
        int decoy = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        RM_EXPECT(decoy >= 0 && connect(decoy, (struct sockaddr *)&server, sizeof server) == 0);
        decoys_left--;
    }
    SQLRETURN result = __real_SQLDriverConnect(handle, window, string, size, out, room, out_size, prompt);
    test_sleep_ms(connect_ms);
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

RM_TEST(reply_timeout_holds_beside_the_applications_connects_or_the_open_fails)
{
    RM_ONLY_IF(is_on_real_server());
    const char *queue = fx_queue();
    fx_proxy *proxy = fx_proxy_start(fx_default_store()->port);
    const char *url =
        fx_proxy_url(proxy, fx_url_with(fx_url(), "reply_timeout=2s&reconnect_timeout=0&connect_timeout=2s"));
    decoy_port = fx_proxy_port(proxy);
    decoys_left = 100;
    RM_EXPECT_ERROR(try_open(url), RM_UNAVAILABLE, "cannot tell which socket");

    decoys_left = 4;
    rm_connection *connection = fx_connect(url);
    int64_t depth;
    fx_proxy_set(proxy, FX_PROXY_SILENT);
    RM_EXPECT_STATUS(rm_queue_get_depth(connection, queue, &depth), RM_UNAVAILABLE);
    fx_proxy_set(proxy, FX_PROXY_OPEN);
}

static void *open_store(void *url)
{
    RM_EXPECT_OK(try_open(url));
    return NULL;
}

RM_TEST(slow_connects_of_several_threads_do_not_spoil_each_other)
{
    RM_ONLY_IF(is_on_real_server());
    pthread_t threads[4];
    RM_EXPECT_OK(try_open(fx_url())); /* unixODBC finds its files without a lock, the first time */
    connect_ms = 600;
    for (size_t i = 0; i < COUNT(threads); i++)
        RM_EXPECT(pthread_create(&threads[i], NULL, open_store, (void *)fx_url()) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        RM_EXPECT(pthread_join(threads[i], NULL) == 0);
}
