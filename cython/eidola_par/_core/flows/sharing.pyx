"""A port's time, shared among the flows that claim it.

The port finds a *level*, and offers each flow the level times its weight. What a flow cannot use
raises the level for the others. With each flow claiming what its other ports allow, the speeds
settle at the weighted max-min shares, as in Charny, Clark and Jain's explicit rates (1995).
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memmove

from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport MAX_TIME, NEVER, fail_on_unknown, pair, resize
from eidola_par._core.engine.event cimport CLAIM, EXPIRY, GRANT, KIND_MASK
from eidola_par._core.engine.ordering cimport Key
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.notices cimport next_epoch, send_notice, wake_by
from eidola_par._core.flows.state cimport (
    FRESH, LIMITED, MOST_EPOCHS_BACK, NO_TRAFFIC, Grant, Notice, SharedPort, User,
)


cdef double TOLERANCE = 1e-3  # a smaller change in a limit is not worth a notice
cdef double ROUNDING = 1e-9


cdef int share_port(Sim* sim, SharedPort* port, const Key* keys, int64_t count) except -1 nogil:
    cdef const Notice* notice
    cdef int64_t i, now = keys.event.time, epoch = sim.flows.epoch_ps
    sim.events += count
    port.since = max(port.since, now - MOST_EPOCHS_BACK * epoch)
    for i in range(count):
        notice = <const Notice*>keys[i].event
        if notice.source & KIND_MASK == CLAIM:
            _take_claim(port, notice)
            port.since = max(port.since, notice.since)
        elif notice.source & KIND_MASK != EXPIRY:
            fail_on_unknown("kind of event for a shared port", notice.source & KIND_MASK)
    if port.timer_at <= now:
        port.timer_at = NEVER
    cdef int64_t next_end = _drop_ended(port, now)
    cdef double level = _level(port, 1)
    if port.jammed_share < 1 and _is_jammed(port):
        level = _level(port, port.jammed_share)
    _grant(sim, port, level, now)
    if not port.is_limiting or next_end >= MAX_TIME - epoch:
        return 0
    return wake_by(
        sim, max(now + epoch, next_epoch(sim, next_end - 1)), &port.timer_at, EXPIRY, port.home,
        port - sim.flows.ports - sim.flows.homes[port.home].first_port,
    )


cdef int _take_claim(SharedPort* port, const Notice* notice) except -1 nogil:
    cdef uint32_t home = notice.source & ~KIND_MASK
    cdef int64_t middle, low = 0, high = port.count
    while low < high:
        middle = (low + high) // 2
        if pair(port.users[middle].home, port.users[middle].number) < pair(home, notice.serial):
            low = middle + 1
        else:
            high = middle
    cdef User* user = port.users + low
    if low == port.count or user.home != home or user.number != <int>notice.serial:
        if port.count == port.room:
            port.users = <User*>resize(port.users, 2 * port.room + 2, sizeof(User))
            port.room = 2 * port.room + 2
        user = port.users + low
        memmove(user + 1, user, (port.count - low) * sizeof(User))
        port.count += 1
        user.home, user.number = home, notice.serial
        # A limit from before the port dropped the flow must be replaced.
        user.granted = 0 if notice.body.claim.standing == LIMITED else INFINITY
    user.claim = notice.body.claim
    user.watches, user.claim.weight = user.claim.weight < 0, abs(user.claim.weight)
    user.is_new = user.claim.standing == FRESH and user.claim.ends > notice.since
    if user.claim.standing == FRESH:
        user.granted = INFINITY
    return 0


cdef int64_t _drop_ended(SharedPort* port, int64_t now) noexcept nogil:
    """Return the first end of the rest. A new claim counts for one epoch, however short it is."""
    cdef int64_t i, kept = 0, next_end = NEVER
    cdef int64_t ended = max(now, port.since) if port.is_limiting else port.since
    cdef const User* user
    for i in range(port.count):
        user = &port.users[i]
        if user.claim.ends <= ended and not user.is_new:
            port.since = max(port.since, user.claim.ends)
        else:
            next_end = min(next_end, user.claim.ends)
            port.users[kept] = user[0]
            kept += 1
    port.count = kept
    return next_end


cdef bint _is_jammed(const SharedPort* port) noexcept nogil:
    """It stays so while it holds a flow back, or two ports in a row would take turns to."""
    cdef double demand = 0
    cdef int64_t i, count = 0
    for i in range(port.count):
        count += not port.users[i].watches
        demand += port.users[i].claim.demand * (not port.users[i].watches)
    return count > 1 and (port.is_limiting or demand > 1 + TOLERANCE)


cdef double _level(const SharedPort* port, double capacity) noexcept nogil:
    """If all get what they ask for, it is what the greediest could have."""
    cdef const User* user
    cdef const User* greediest = NULL
    cdef double left = 1, weights = 0, level = 0
    cdef int64_t i, bound, before = 0
    while True:
        left, weights, bound = capacity, 0, 0
        for i in range(port.count):
            user = &port.users[i]
            if user.watches:
                continue
            if user.claim.demand <= level * user.claim.weight:
                left -= user.claim.demand
            else:
                weights += user.claim.weight
                bound += 1
        if bound == 0:
            break
        if bound == before:
            return level
        level, before = max(level, left / weights), bound
    for i in range(port.count):
        user = &port.users[i]
        if not user.watches and (
            greediest == NULL
            or user.claim.demand * greediest.claim.weight
            > greediest.claim.demand * user.claim.weight
        ):
            greediest = user
    if greediest == NULL:
        return INFINITY
    return (max(0.0, left) + greediest.claim.demand) / greediest.claim.weight


cdef int _grant(Sim* sim, SharedPort* port, double level, int64_t now) except -1 nogil:
    """Tell a flow of a new limit only if that, or the old one, holds it back.

    A full port also tells each flow once, because one without a limit claims more than it may use.
    """
    cdef User* user
    cdef Notice notice
    cdef double limit, wanted
    cdef int64_t i, heaviest = NONE, second = NONE, other
    notice.body.ending.wait_ps = 0  # unread, but the compiler cannot tell
    notice.time = now + sim.flows.epoch_ps
    notice.source = GRANT | sim.gpus[port.home].id
    notice.serial = port - sim.flows.ports - sim.flows.homes[port.home].first_port
    cdef bint is_full = False
    port.is_limiting = False
    for i in range(port.count):
        user = &port.users[i]
        is_full |= level * user.claim.weight < user.claim.demand * (1 - ROUNDING)
    for i in range(port.count):
        user = &port.users[i]
        limit, wanted = min(1.0, level * user.claim.weight), user.claim.demand * (1 - ROUNDING)
        if user.granted < wanted <= limit or (
            (limit < wanted or _binds(user) or (is_full and user.granted == INFINITY))
            and abs(limit - user.granted) > TOLERANCE * limit
        ):
            if heaviest == NONE:
                _find_heaviest(port, level, &heaviest, &second)
            other = second if i == heaviest else heaviest
            user.granted = limit
            notice.since, notice.number = 0 if user.is_new else port.since, user.number
            notice.body.grant = Grant(
                limit=limit,
                other=NO_TRAFFIC if other == NONE else port.users[other].claim.traffic,
                turn=user.claim.turn,
            )
            send_notice(sim, &notice, user.home)
        port.is_limiting |= _binds(user)
        user.is_new = False
    return 0


cdef inline bint _binds(const User* user) noexcept nogil:
    """Also if another port holds the flow to the same speed, or neither would ever let go."""
    return user.granted < min(user.claim.demand * (1 + 2 * TOLERANCE), 1 - ROUNDING)


cdef void _find_heaviest(
    const SharedPort* port, double level, int64_t* heaviest, int64_t* second
) noexcept nogil:
    cdef double taken, most = -1, next_most = -1
    cdef int64_t i
    for i in range(port.count):
        taken = min(port.users[i].claim.demand, level * port.users[i].claim.weight)
        if port.users[i].watches:
            continue
        if taken > most:
            most, next_most, second[0], heaviest[0] = taken, most, heaviest[0], i
        elif taken > next_most:
            next_most, second[0] = taken, i
