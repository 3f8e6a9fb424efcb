/* Dials a TCP link: connect, send the join, read its answer. */
#include "swapclient/transport/dial.h"
#include "swapclient/transport/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tcp_dial {
	struct dial dial;
	struct dial_order *order;
	struct loop *loop;
	struct watch watch;
	int fd;
	bool joining;
	struct wire_reply reply;
	size_t reply_bytes;
};

static void cancel(struct dial *base)
{
	struct tcp_dial *dial = container_of(base, struct tcp_dial, dial);

	loop_forget(dial->loop, &dial->watch);
	if (dial->fd >= 0)
		close(dial->fd);
	free(dial);
}

static int refused(const struct tcp_dial *dial, int code, struct error *error)
{
	return fail(error, code, "%s did not take a TCP data connection: %s",
		    endpoint_format(&dial->order->route.target).text, strerror(code));
}

static int send_join(struct tcp_dial *dial, struct error *error)
{
	struct wire_join join = dial_join(dial->order, 0);
	int result = route_connected(&dial->order->route, dial->fd, error);

	if (result)
		return result;

	ssize_t sent = send(dial->fd, &join, sizeof(join), MSG_NOSIGNAL);

	if (sent != sizeof(join))
		return refused(dial, sent < 0 ? errno : ENOBUFS, error);
	dial->joining = true;
	result = loop_watch(dial->loop, &dial->watch, dial->fd, EPOLLIN);
	return result ? refused(dial, -result, error) : 0;
}

/* Sets `link` once the whole answer is there. */
static int read_answer(struct tcp_dial *dial, struct link **link, struct error *error)
{
	ssize_t got = recv(dial->fd, (char *)&dial->reply + dial->reply_bytes,
			   sizeof(dial->reply) - dial->reply_bytes, 0);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (got <= 0)
		return refused(dial, got ? errno : ECONNRESET, error);
	dial->reply_bytes += (size_t)got;
	if (dial->reply_bytes < sizeof(dial->reply))
		return 0;
	if (dial->reply.tag || dial->reply.code)
		return refused(dial, -link_status(dial->reply.tag ? EPROTO : dial->reply.code),
			       error);
	return tcp_link_create(link, dial->fd, dial->order->depth, error);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	struct tcp_dial *dial = container_of(watch, struct tcp_dial, watch);
	struct dial_order *order = dial->order;
	struct link *link = NULL;
	struct error error;
	int result = dial->joining ? read_answer(dial, &link, &error) : send_join(dial, &error);

	(void)events;
	if (!result && !link)
		return;
	if (link)
		dial->fd = -1;
	cancel(&dial->dial);
	order->done(order, link, link ? NULL : &error);
}

int dial_tcp(struct dial **started, struct loop *loop, struct dial_order *order,
	     struct error *error)
{
	struct tcp_dial *dial = malloc(sizeof(*dial));

	if (!dial)
		return fail(error, ENOMEM, "cannot make a TCP link: out of memory");
	*dial = (struct tcp_dial){ .dial.cancel = cancel,
				   .order = order,
				   .loop = loop,
				   .watch.ready = on_ready,
				   .fd = route_connect(&order->route, error) };

	int result = dial->fd < 0 ? dial->fd : loop_watch(loop, &dial->watch, dial->fd, EPOLLOUT);

	if (result) {
		if (dial->fd >= 0)
			result = refused(dial, -result, error);
		cancel(&dial->dial);
		return result;
	}
	*started = &dial->dial;
	return 0;
}
