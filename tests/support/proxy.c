#include "support/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/files.h"
#include "support/test.h"

enum { MOST_PAIRS = 200, CLIENT = 0, SERVER = 1 };

typedef struct pair {
    int ends[2];
    bool loses_reply;
} pair;

struct fx_proxy {
    int listener, changed, readable, port, target_port;
    pthread_t thread;
    pthread_mutex_t mutex;
    pair pairs[MOST_PAIRS];
    int count;
    fx_proxy_state state, then;
    fx_proxy_loss loss;
    int countdown;      /* negative when not armed */
    const char *marker; /* if not NULL, only requests that hold it count */
    bool fired, stopping;
};

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* The thread closes the pair when it next reads it. */
static void sever(const pair *cut)
{
    shutdown(cut->ends[CLIENT], SHUT_RDWR);
    shutdown(cut->ends[SERVER], SHUT_RDWR);
}

static void enter(fx_proxy *proxy, fx_proxy_state state)
{
    proxy->state = state;
    for (int i = 0; state == FX_PROXY_DOWN && i < proxy->count; i++)
        sever(&proxy->pairs[i]);
    eventfd_write(proxy->changed, 1);
}

static void accept_one(fx_proxy *proxy)
{
    struct sockaddr_in target = loopback(proxy->target_port);
    pair made = {
        {accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC), socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)},
        false};
    if (proxy->state == FX_PROXY_DOWN || proxy->state == FX_PROXY_FULL || proxy->count == MOST_PAIRS ||
        made.ends[CLIENT] < 0 || connect(made.ends[SERVER], (struct sockaddr *)&target, sizeof target) != 0) {
        close(made.ends[CLIENT]);
        close(made.ends[SERVER]);
        return;
    }
    for (int end = CLIENT; end <= SERVER; end++) {
        setsockopt(made.ends[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        epoll_ctl(proxy->readable, EPOLL_CTL_ADD, made.ends[end],
                  &(struct epoll_event){.events = EPOLLIN, .data.fd = made.ends[end]});
    }
    proxy->pairs[proxy->count++] = made;
}

/* False if the pair is to be closed. */
static bool relay(fx_proxy *proxy, pair *joined, int from)
{
    char data[65536];
    ssize_t size = recv(joined->ends[from], data, sizeof data, MSG_DONTWAIT);
    if (size <= 0)
        return false;
    bool counts = from == CLIENT && proxy->countdown >= 0 &&
                  (proxy->marker == NULL || memmem(data, (size_t)size, proxy->marker, strlen(proxy->marker)));
    bool strikes = counts && proxy->countdown-- == 0;
    if ((strikes && proxy->loss == FX_LOSE_REQUEST) || (from == SERVER && joined->loses_reply)) {
        proxy->fired = true;
        enter(proxy, proxy->then);
        return false;
    }
    joined->loses_reply |= strikes;
    return send(joined->ends[!from], data, (size_t)size, MSG_NOSIGNAL) == size;
}

/* Nothing, if its pair has just been closed. */
static void relay_from(fx_proxy *proxy, int descriptor)
{
    for (pair *joined = proxy->pairs; joined < proxy->pairs + proxy->count; joined++) {
        int from = joined->ends[SERVER] == descriptor ? SERVER : CLIENT;
        if (joined->ends[from] != descriptor || relay(proxy, joined, from))
            continue;
        for (int end = CLIENT; end <= SERVER; end++) {
            epoll_ctl(proxy->readable, EPOLL_CTL_DEL, joined->ends[end], NULL);
            close(joined->ends[end]);
        }
        *joined = proxy->pairs[--proxy->count];
    }
}

static void serve_once(fx_proxy *proxy)
{
    struct pollfd watched[] = {
        {proxy->changed, POLLIN, 0}, {proxy->listener, POLLIN, 0}, {proxy->readable, POLLIN, 0}};
    nfds_t watched_count = proxy->state == FX_PROXY_SILENT ? 2 : 3;
    struct epoll_event events[2 * MOST_PAIRS];
    pthread_mutex_unlock(&proxy->mutex);
    poll(watched, watched_count, -1);
    pthread_mutex_lock(&proxy->mutex);
    if (watched[0].revents != 0)
        eventfd_read(proxy->changed, &(eventfd_t){0});
    int count = epoll_wait(proxy->readable, events, 2 * MOST_PAIRS, 0);
    for (int i = 0; i < count && proxy->state != FX_PROXY_SILENT; i++)
        relay_from(proxy, events[i].data.fd);
    if (watched[1].revents != 0)
        accept_one(proxy);
}

static void *serve(void *context)
{
    fx_proxy *proxy = context;
    pthread_mutex_lock(&proxy->mutex);
    while (!proxy->stopping)
        serve_once(proxy);
    pthread_mutex_unlock(&proxy->mutex);
    return NULL;
}

static void stop(void *context)
{
    fx_proxy *proxy = context;
    pthread_mutex_lock(&proxy->mutex);
    proxy->stopping = true;
    enter(proxy, FX_PROXY_DOWN);
    pthread_mutex_unlock(&proxy->mutex);
    pthread_join(proxy->thread, NULL);
    close(proxy->listener);
    close(proxy->readable);
}

fx_proxy *fx_proxy_start(int target_port)
{
    fx_proxy *proxy = fx_alloc(sizeof *proxy);
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    proxy->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    proxy->readable = epoll_create1(EPOLL_CLOEXEC);
    proxy->changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    RM_EXPECT(bind(proxy->listener, (struct sockaddr *)&address, size) == 0 &&
              listen(proxy->listener, MOST_PAIRS) == 0);
    RM_EXPECT(getsockname(proxy->listener, (struct sockaddr *)&address, &size) == 0);
    proxy->port = ntohs(address.sin_port);
    proxy->target_port = target_port;
    proxy->countdown = -1;
    pthread_mutex_init(&proxy->mutex, NULL);
    RM_EXPECT(pthread_create(&proxy->thread, NULL, serve, proxy) == 0);
    return fx_defer(stop, proxy);
}

int fx_proxy_port(const fx_proxy *proxy)
{
    return proxy->port;
}

const char *fx_proxy_url(const fx_proxy *proxy, const char *url)
{
    const char *port = fx_format(":%d/", proxy->target_port), *at = strstr(url, port);
    RM_EXPECT(at != NULL);
    return fx_format("%.*s:%d/%s", (int)(at - url), url, proxy->port, at + strlen(port));
}

void fx_proxy_set(fx_proxy *proxy, fx_proxy_state state)
{
    pthread_mutex_lock(&proxy->mutex);
    enter(proxy, state);
    pthread_mutex_unlock(&proxy->mutex);
}

void fx_proxy_cut(fx_proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    for (int i = 0; i < proxy->count; i++)
        sever(&proxy->pairs[i]);
    pthread_mutex_unlock(&proxy->mutex);
}

void fx_proxy_arm_on(fx_proxy *proxy, const char *marker, int skipped, fx_proxy_loss loss,
                     fx_proxy_state then)
{
    pthread_mutex_lock(&proxy->mutex);
    proxy->marker = marker;
    proxy->countdown = skipped;
    proxy->loss = loss;
    proxy->then = then;
    proxy->fired = false;
    pthread_mutex_unlock(&proxy->mutex);
}

void fx_proxy_arm(fx_proxy *proxy, int skipped, fx_proxy_loss loss, fx_proxy_state then)
{
    fx_proxy_arm_on(proxy, NULL, skipped, loss, then);
}

bool fx_proxy_has_fired(fx_proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    bool fired = proxy->fired;
    pthread_mutex_unlock(&proxy->mutex);
    return fired;
}

bool fx_proxy_disarm(fx_proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    bool fired = proxy->fired;
    proxy->countdown = -1;
    for (int i = 0; i < proxy->count; i++)
        proxy->pairs[i].loses_reply = false;
    pthread_mutex_unlock(&proxy->mutex);
    return fired;
}
