/* A loopback TCP proxy that fails on request. It runs in a thread of the test, and stops with it. */
#ifndef TESTS_PROXY_H
#define TESTS_PROXY_H

#include <stdbool.h>

typedef struct fx_proxy fx_proxy;

fx_proxy *fx_proxy_start(int target_port);
int fx_proxy_port(const fx_proxy *proxy);
/* @p url, which must name the target's port, through the proxy. */
const char *fx_proxy_url(const fx_proxy *proxy, const char *url);

typedef enum fx_proxy_state {
    FX_PROXY_OPEN,
    FX_PROXY_FULL,  /* cuts each new connection */
    FX_PROXY_DOWN,  /* cuts every connection, and each new one */
    FX_PROXY_SILENT /* keeps connections open and passes nothing */
} fx_proxy_state;

void fx_proxy_set(fx_proxy *proxy, fx_proxy_state state);
/* Cuts the connections that are open now. */
void fx_proxy_cut(fx_proxy *proxy);

typedef enum fx_proxy_loss { FX_LOSE_REQUEST, FX_LOSE_REPLY } fx_proxy_loss;

/* Lets @p skipped requests through, loses the next one or its reply, cuts that connection, and goes to
 * the state @p then. */
void fx_proxy_arm(fx_proxy *proxy, int skipped, fx_proxy_loss loss, fx_proxy_state then);
/* The same, counting only requests that hold @p marker, which TLS would hide. */
void fx_proxy_arm_on(fx_proxy *proxy, const char *marker, int skipped, fx_proxy_loss loss,
                     fx_proxy_state then);
bool fx_proxy_has_fired(fx_proxy *proxy);
/* Returns whether the loss happened. */
bool fx_proxy_disarm(fx_proxy *proxy);

#endif
