/* A session's data links: which transport, the fall back to TCP, and the way back to RDMA. */
#include "swapclient/runtime/session_state.h"

#include "common/text.h"

#include <string.h>

#define TRIAL_MIN_NS (2 * SECOND)
#define TRIAL_MAX_NS (30 * SECOND)

void session_link(struct session *session, uint64_t cookie)
{
	session_wish(session, &session->link_wishes, (struct wish){ .what = cookie });
}

static void end_dial(struct dialling *dialling)
{
	if (dialling->dial)
		dialling->dial->cancel(dialling->dial);
	dialling->dial = NULL;
	dialling->stage = DIALLING_IDLE;
}

void links_cancel(struct session *session)
{
	for (unsigned i = 0; i < SESSION_DIALS_MAX; i++)
		end_dial(&session->dials[i]);
	session->link_wishes.count = 0;
	session->facts.can_upgrade = false;
}

static void plan_trial(struct session *session)
{
	session->trial_interval_ns =
		clamp_u64(2 * session->trial_interval_ns, TRIAL_MIN_NS, TRIAL_MAX_NS);
	session->trial_due_ns = clock_ns() + session->trial_interval_ns;
}

static void fall_back(struct session *session, const char *why)
{
	session->facts.rdma = false;
	text_escape(session->facts.fallback, sizeof(session->facts.fallback), why);
	plan_trial(session);
}

int links_before_hello(struct session *session, struct error *error)
{
	session->asked_rdma = session->config.transport != TRANSPORT_TCP && dial_has_rdma();
	if (session->config.transport == TRANSPORT_RDMA && !session->asked_rdma)
		return fail(
			error, ENODEV,
			"this host has no RDMA device. See \"rdma link\", or use --transport tcp");
	return 0;
}

int links_after_welcome(struct session *session, struct error *error)
{
	const struct wire_welcome *welcome = &session->welcome;
	bool possible = session->asked_rdma && welcome->rdma_port;
	bool shunned = session->shun_rdma && welcome->offers_tcp;
	struct error why;
	char text[sizeof(why.text)];

	error_set(&why, EPROTONOSUPPORT, false, "the donor offers no RDMA: %s",
		  text_escape(text, sizeof(text), welcome->no_rdma));
	session->linked_rdma = false;
	session->trial_due_ns = NEVER;
	session->facts.rdma = possible && !shunned;
	if (possible && shunned) {
		plan_trial(session);
		return 0;
	}
	session->facts.fallback[0] = '\0';
	if (possible)
		return 0;
	if (session->config.transport == TRANSPORT_RDMA)
		return fail(error, why.code, "%s. Use --transport auto or tcp", why.text);
	if (!welcome->offers_tcp)
		return fail(
			error, EPROTONOSUPPORT,
			"the donor serves pages over RDMA only, which this client %s. Start the donor with --transport auto",
			session->config.transport == TRANSPORT_TCP ? "was told not to use" :
								     "cannot use");
	if (session->config.transport == TRANSPORT_AUTO)
		fall_back(session, session->asked_rdma ? why.text : "this host has no RDMA device");
	/* Only a new hello would show that the donor has gained RDMA. */
	if (session->asked_rdma)
		session->trial_due_ns = NEVER;
	return 0;
}

/* The links of one `up` are all of a kind, so the other RDMA dials start again as well. */
static void redial_over_tcp(struct session *session, struct dialling *failed)
{
	session_link(session, failed->cookie);
	for (unsigned i = 0; i < SESSION_DIALS_MAX; i++) {
		struct dialling *dialling = &session->dials[i];

		if (dialling->stage == DIALLING_CONNECTING) {
			end_dial(dialling);
			session_link(session, dialling->cookie);
		}
	}
}

static void dial_failed(struct dialling *dialling, const struct error *why)
{
	struct session *session = dialling->session;

	end_dial(dialling);
	if (!dialling->rdma || session->config.transport != TRANSPORT_AUTO ||
	    !session->welcome.offers_tcp) {
		session_drop(session, why);
		return;
	}
	fall_back(session, why->text);
	/* Otherwise every reconnection would wait as long again before it turned to TCP. */
	session->shun_rdma |= session->linked_rdma || why->code == ETIMEDOUT;
	if (dialling->trial)
		return;
	if (session->linked_rdma)
		session_drop(session, why);
	else
		redial_over_tcp(session, dialling);
}

static void on_dialled(struct dial_order *order, struct link *link, const struct error *why)
{
	struct dialling *dialling = container_of(order, struct dialling, order);
	struct session *session = dialling->session;

	dialling->dial = NULL;
	dialling->stage = DIALLING_IDLE;
	if (!link) {
		dial_failed(dialling, why);
	} else if (dialling->trial) {
		link->ops->destroy(link);
		session->facts.can_upgrade = true;
		session->shun_rdma = false;
		session->trial_interval_ns = 0;
	} else {
		session->linked_rdma = dialling->rdma;
		session->events.linked(session->context, dialling->cookie, link);
	}
}

int links_take_tokens(struct session *session, unsigned index, const struct wire_tokens *tokens,
		      struct error *error)
{
	struct dialling *dialling = &session->dials[index];
	struct dial_order *order = &dialling->order;
	struct error why;

	if (!tokens->count)
		return fail(error, EPROTO, "the donor gave no token for a data connection");
	*order = (struct dial_order){ .route = session->route,
				      .depth = session->config.depth,
				      .rtt_ns = session->facts.rtt_ns,
				      .medium = session->welcome.medium,
				      .version = session->welcome.version,
				      .token_count =
					      (unsigned)min_u64(tokens->count, DIAL_LANES_MAX),
				      .done = on_dialled };
	memcpy(order->tokens, tokens->tokens, order->token_count * sizeof(order->tokens[0]));
	dialling->rdma = dialling->trial || session->facts.rdma;
	if (dialling->rdma)
		endpoint_set_port(&order->route.target, session->welcome.rdma_port);
	dialling->stage = DIALLING_CONNECTING;
	dialling->deadline_ns = clock_ns() + session_handshake_ns(session);
	if ((dialling->rdma ? dial_rdma : dial_tcp)(&dialling->dial, session->loop, order, &why))
		dial_failed(dialling, &why);
	return 0;
}

static bool trial_is_due(struct session *session, uint64_t now_ns)
{
	if (now_ns < session->trial_due_ns)
		return false;
	session->trial_due_ns = NEVER;
	if (session->asked_rdma)
		return true;
	/* The donor was not asked for RDMA, so only a new hello can try a device that is new. */
	session->facts.can_upgrade = dial_has_rdma();
	if (!session->facts.can_upgrade)
		plan_trial(session);
	return false;
}

static int invite(struct session *session, unsigned index, uint64_t now_ns, struct error *error)
{
	struct dialling *dialling = &session->dials[index];
	unsigned tokens = 1;

	dialling->trial = !session->link_wishes.count;
	if (dialling->trial && !trial_is_due(session, now_ns))
		return 0;
	if (!dialling->trial)
		dialling->cookie = wishes_pop(&session->link_wishes).what;
	if (session->facts.rdma || dialling->trial)
		tokens = dial_rdma_tokens(session->config.depth, session->facts.rtt_ns);
	dialling->session = session;
	dialling->stage = DIALLING_INVITING;
	return talk_invite(session, index, tokens, error);
}

static void check_deadline(struct dialling *dialling, uint64_t now_ns, uint64_t late_ns)
{
	struct error why;

	if (late_ns > SESSION_LATE_NS)
		dialling->deadline_ns += late_ns + SESSION_LATE_NS;
	if (now_ns < dialling->deadline_ns)
		return;
	error_set(&why, ETIMEDOUT, false, "%s did not answer %s data connection%s",
		  endpoint_format(&dialling->order.route.target).text,
		  dialling->rdma ? "an RDMA" : "a TCP",
		  dialling->rdma ?
			  ". RoCE v2 needs UDP port 4791 open, and the same version at both ends" :
			  "");
	dial_failed(dialling, &why);
}

static bool may_invite(const struct session *session)
{
	return session->stage == SESSION_UP && !session->leaving && talk_has_room(session);
}

int links_tick(struct session *session, uint64_t now_ns, uint64_t late_ns, struct error *error)
{
	int result = 0;

	for (unsigned i = 0; i < SESSION_DIALS_MAX; i++)
		if (session->dials[i].stage == DIALLING_CONNECTING)
			check_deadline(&session->dials[i], now_ns, late_ns);
	for (unsigned i = 0; i < SESSION_DIALS_MAX && !result && may_invite(session); i++)
		if (session->dials[i].stage == DIALLING_IDLE)
			result = invite(session, i, now_ns, error);
	return result;
}

uint64_t links_due_ns(const struct session *session)
{
	uint64_t due_ns = NEVER;

	for (unsigned i = 0; i < SESSION_DIALS_MAX; i++) {
		if (session->dials[i].stage == DIALLING_CONNECTING)
			due_ns = min_u64(due_ns, session->dials[i].deadline_ns);
		else if (session->dials[i].stage == DIALLING_IDLE && may_invite(session))
			due_ns = min_u64(due_ns, session->trial_due_ns);
	}
	return due_ns;
}
