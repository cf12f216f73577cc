/* clockcorr.h: converts the CPU's raw counter to Linux's system clocks, with a bound.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * It maps the page that `clockcorr watch --publish FILE` keeps. There is nothing to link. It is for
 * C99, C++11 and later, by GCC or Clang, on x86-64 and arm64. live.md in clockcorr's documentation
 * says what is promised, and page.md defines the page.
 *
 *     struct clockcorr *page = clockcorr_open("/run/clockcorr/page");
 *     uint64_t stamp = clockcorr_counter(), bound_ns;
 *     int64_t ns;
 *     if (page && clockcorr_time(page, CLOCK_REALTIME, stamp, &ns, &bound_ns) == 0)
 *             ...
 *
 * Names with "clockcorr_impl_" or "CLOCKCORR_IMPL_" are no part of the interface.
 */
#ifndef CLOCKCORR_H
#define CLOCKCORR_H

/* Under a strict -std=, this needs POSIX.1-2008: ask for it, or include this header first. */
#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE) && !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE 1
#endif

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if !defined(__linux__) || !defined(__LP64__) || !(defined(__x86_64__) || defined(__aarch64__))
#error "clockcorr.h is for 64-bit Linux on x86-64 and arm64"
#endif

struct clockcorr;

/* Maps a page. On failure it returns NULL, and errno is the system's or
 *   EBADMSG  the file is no page, or is damaged
 *   ENOTSUP  the page has a layout that this header does not know
 *   ENXIO    the page is of another boot or another machine
 *   ENOENT   also if /proc does not show this process's boot and time namespace
 * So that a file which is cut short does not kill the process, the first call installs a handler
 * for SIGBUS. That passes on every signal that is not about a page.
 */
static inline struct clockcorr *clockcorr_open(const char *path);

/* Reads the counter. On x86-64 this is a bare rdtsc, and any other read of the TSC will do. */
static inline uint64_t clockcorr_counter(void);

/* Stores what this process's clock_gettime showed at a counter value, and how far that may be
 * wrong. bound_ns may be NULL. Any number of threads may call it at once. It returns 0, or stores
 * nothing and returns
 *   -ESTALE   the publisher is dead or held up; a new one is picked up
 *   -ERANGE   the value is older than the history, in the future, or from an unmeasured time
 *   -EDOM     it lies at a step, a suspend or a jump of the counter
 *   -EXDEV    the counters of the CPUs are out of step
 *   -ENODEV   the clocksource is jiffies, whose clocks keep to no bound
 *   -EBADMSG  the page is damaged
 *   -EINVAL   the clock is not CLOCK_REALTIME, _MONOTONIC, _MONOTONIC_RAW, _BOOTTIME or _TAI
 * It makes system calls only while the page is stale or damaged, to look for a new one.
 */
static inline int clockcorr_time(struct clockcorr *page, clockid_t clock, uint64_t ticks,
				 int64_t *ns, uint64_t *bound_ns);

/* The same, and sets *extrapolated to 1 for a value that is too new to have a measured bound. Its
 * bound holds under any steering, but assumes no step and no suspend.
 */
static inline int clockcorr_time_marked(struct clockcorr *page, clockid_t clock, uint64_t ticks,
					int64_t *ns, uint64_t *bound_ns, int *extrapolated);

/* No thread may still be converting. NULL is allowed. */
static inline void clockcorr_close(struct clockcorr *page);

/* ---- The page ---- */

#define CLOCKCORR_IMPL_ENTRIES 8192u
#define CLOCKCORR_IMPL_CLOCKS 5
#define CLOCKCORR_IMPL_MAGIC "clkcpage"
#define CLOCKCORR_IMPL_VERSION 1u
#define CLOCKCORR_IMPL_JUMP 1u
#define CLOCKCORR_IMPL_OUT_OF_STEP 2u
#define CLOCKCORR_IMPL_COARSE 3u

struct clockcorr_impl_identity {
	uint64_t magic, version;
	char boot[40];
};

struct clockcorr_impl_line {
	uint64_t until, base, mult, bound, check;
};

struct clockcorr_impl_entry {
	uint64_t start, sampled, expires, run_first, oldest, reason, bounds_check;
	struct clockcorr_impl_line lines[CLOCKCORR_IMPL_CLOCKS];
};

struct clockcorr_impl_page {
	struct clockcorr_impl_identity identity;
	uint64_t reserved[9], sequence, reserved_too[7], next_bounds_check, reserved_last[7];
	struct clockcorr_impl_entry entries[CLOCKCORR_IMPL_ENTRIES];
};

struct clockcorr {
	struct clockcorr_impl_page *map;
	/* What this process's time namespace adds to each clock. */
	uint64_t shifts[CLOCKCORR_IMPL_CLOCKS];
	/* What a page of this boot begins with. */
	struct clockcorr_impl_identity identity;
	/* Where the handler for SIGBUS finds the mapping. */
	void **guard;
	int64_t next_attempt_ns;
	char path[4096];
};

struct clockcorr_impl_time {
	uint64_t ns, bound_ns;
	int extrapolated;
};

/* ---- Converting ---- */

static inline uint64_t clockcorr_counter(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	uint64_t ticks;

	__asm__ __volatile__("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
	return ticks;
#endif
}

/* The counter, read after all earlier instructions. */
static inline uint64_t clockcorr_impl_ordered_counter(void)
{
#ifdef __x86_64__
	__asm__ __volatile__("lfence" : : : "memory");
#endif
	return clockcorr_counter();
}

static inline uint64_t clockcorr_impl_load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static inline const struct clockcorr_impl_entry *
clockcorr_impl_entry_at(const struct clockcorr_impl_page *map, uint64_t number)
{
	return &map->entries[number % CLOCKCORR_IMPL_ENTRIES];
}

/* A clock's place among an entry's lines. The ids are Linux's, which a strict -std= hides. */
static inline int clockcorr_impl_place(clockid_t clock)
{
	switch (clock) {
	case 0: return 0;  /* CLOCK_REALTIME */
	case 1: return 1;  /* CLOCK_MONOTONIC */
	case 4: return 2;  /* CLOCK_MONOTONIC_RAW */
	case 7: return 3;  /* CLOCK_BOOTTIME */
	case 11: return 4; /* CLOCK_TAI */
	default: return -1;
	}
}

/* Returns -ERANGE if the value is outside the entry's line. */
static inline int clockcorr_impl_by_entry(const struct clockcorr_impl_page *map, uint64_t number,
					  int place, uint64_t ticks,
					  struct clockcorr_impl_time *result)
{
	const struct clockcorr_impl_entry *entry = clockcorr_impl_entry_at(map, number);
	const struct clockcorr_impl_line *line = &entry->lines[place];
	uint64_t start = clockcorr_impl_load(&entry->start);
	/* A measured bound holds only up to the end that was stored before it. */
	uint64_t bound = clockcorr_impl_load(&line->bound);
	uint64_t until = clockcorr_impl_load(&line->until);
	uint64_t base = clockcorr_impl_load(&line->base);
	uint64_t mult = clockcorr_impl_load(&line->mult);
	uint64_t growth = bound >> 32;

	if (clockcorr_impl_load(&line->check) != number + start + base + mult)
		return -EBADMSG;
	if (ticks < start || ticks >= until)
		return -ERANGE;
	result->ns = base + (((ticks - start) * mult) >> 32);
	result->bound_ns = (bound & 0xffffffffu) + (((ticks - start) * growth) >> 20);
	result->extrapolated = growth != 0;
	return 0;
}

/* The check that belongs to an entry's bounds as they are now. The loads are in no order. */
static inline uint64_t clockcorr_impl_sum_bounds(const struct clockcorr_impl_entry *entry)
{
	return ~(__atomic_load_n(&entry->start, __ATOMIC_RELAXED) +
		 __atomic_load_n(&entry->lines[0].bound, __ATOMIC_RELAXED) +
		 __atomic_load_n(&entry->lines[1].bound, __ATOMIC_RELAXED) +
		 __atomic_load_n(&entry->lines[2].bound, __ATOMIC_RELAXED) +
		 __atomic_load_n(&entry->lines[3].bound, __ATOMIC_RELAXED) +
		 __atomic_load_n(&entry->lines[4].bound, __ATOMIC_RELAXED));
}

/* False also while a bound is being changed. A publisher that keeps no check leaves it 0. */
static inline int clockcorr_impl_has_whole_bounds(const struct clockcorr_impl_entry *entry)
{
	uint64_t stated = __atomic_load_n(&entry->bounds_check, __ATOMIC_RELAXED);

	return stated == clockcorr_impl_sum_bounds(entry) || stated == 0;
}

/* Tells an entry's bounds that are damaged from those that are being changed. */
static inline int clockcorr_impl_verify_bounds(const struct clockcorr_impl_page *map,
					       uint64_t number)
{
	const struct clockcorr_impl_entry *entry = clockcorr_impl_entry_at(map, number);

	/* The check changes five times in a row at most. */
	for (int attempt = 0; attempt < 8; attempt++) {
		uint64_t stated = clockcorr_impl_load(&entry->bounds_check);
		uint64_t found = clockcorr_impl_load(&entry->start);

		for (int place = 0; place < CLOCKCORR_IMPL_CLOCKS; place++)
			found += clockcorr_impl_load(&entry->lines[place].bound);
		if (stated == ~found || stated == 0 ||
		    clockcorr_impl_load(&map->next_bounds_check) == ~found)
			return 0;
		/* A change that the header no longer announces has reached the entry's check. */
		if (clockcorr_impl_load(&entry->bounds_check) == stated)
			return -EBADMSG;
	}
	return -ESTALE;
}

/* Finds the last entry that starts at or before the value, in the latest run that reaches over it. */
static inline int clockcorr_impl_find(const struct clockcorr_impl_page *map, uint64_t sequence,
				      uint64_t ticks, uint64_t *number)
{
	uint64_t first, last = sequence - 1;
	uint64_t oldest = clockcorr_impl_load(&clockcorr_impl_entry_at(map, last)->oldest);

	if (sequence >= CLOCKCORR_IMPL_ENTRIES && oldest <= sequence - CLOCKCORR_IMPL_ENTRIES)
		oldest = sequence - CLOCKCORR_IMPL_ENTRIES + 1;
	for (;;) {
		first = clockcorr_impl_load(&clockcorr_impl_entry_at(map, last)->run_first);
		if (first < oldest)
			first = oldest;
		if (first > last)
			return -EBADMSG;
		if (clockcorr_impl_load(&clockcorr_impl_entry_at(map, first)->start) <= ticks &&
		    ticks < clockcorr_impl_load(&clockcorr_impl_entry_at(map, last)->expires))
			break;
		if (first == oldest)
			return -ERANGE;
		last = first - 1;
	}
	while (first < last) {
		uint64_t middle = last - (last - first) / 2;

		if (clockcorr_impl_load(&clockcorr_impl_entry_at(map, middle)->start) <= ticks)
			first = middle;
		else
			last = middle - 1;
	}
	*number = first;
	return 0;
}

static inline int clockcorr_impl_search(const struct clockcorr *page, uint64_t sequence, int place,
					uint64_t ticks, struct clockcorr_impl_time *result)
{
	const struct clockcorr_impl_page *map = page->map;
	const struct clockcorr_impl_entry *newest = clockcorr_impl_entry_at(map, sequence - 1);
	uint64_t now = clockcorr_impl_ordered_counter(), number = 0;
	int error;

	if (clockcorr_impl_load(&map->identity.magic) != page->identity.magic)
		return -EBADMSG;
	if (sequence == 0 || now < clockcorr_impl_load(&newest->sampled) ||
	    now >= clockcorr_impl_load(&newest->expires))
		return -ESTALE;
	switch (clockcorr_impl_load(&newest->reason)) {
	case CLOCKCORR_IMPL_OUT_OF_STEP: return -EXDEV;
	case CLOCKCORR_IMPL_COARSE: return -ENODEV;
	default: break;
	}
	error = clockcorr_impl_find(map, sequence, ticks, &number);
	if (error)
		return error;
	error = clockcorr_impl_by_entry(map, number, place, ticks, result);
	if (!error)
		return clockcorr_impl_verify_bounds(map, number);
	if (error != -ERANGE)
		return error;
	if (clockcorr_impl_load(&clockcorr_impl_entry_at(map, number)->reason) == CLOCKCORR_IMPL_JUMP)
		return -EDOM;
	return number == sequence - 1 ? -ESTALE : -ERANGE;
}

static inline int clockcorr_impl_by_history(const struct clockcorr *page, int place, uint64_t ticks,
					    struct clockcorr_impl_time *result)
{
	/* The count changes ten times a second, so a second attempt is already rare. */
	for (int attempt = 0; attempt < 8; attempt++) {
		uint64_t sequence = clockcorr_impl_load(&page->map->sequence);
		int error = clockcorr_impl_search(page, sequence, place, ticks, result);

		if (clockcorr_impl_load(&page->map->sequence) == sequence)
			return error;
	}
	return -ESTALE;
}

static inline int clockcorr_impl_reopen(struct clockcorr *page);

__attribute__((noinline, unused)) static int
clockcorr_impl_slowly(struct clockcorr *page, int place, uint64_t ticks,
		      struct clockcorr_impl_time *result)
{
	int error = clockcorr_impl_by_history(page, place, ticks, result);

	if ((error == -ESTALE || error == -EBADMSG) && clockcorr_impl_reopen(page))
		error = clockcorr_impl_by_history(page, place, ticks, result);
	return error;
}

__attribute__((always_inline)) static inline int
clockcorr_time_marked(struct clockcorr *page, clockid_t clock, uint64_t ticks, int64_t *ns,
		      uint64_t *bound_ns, int *extrapolated)
{
	const struct clockcorr_impl_page *map = page->map;
	uint64_t sequence = clockcorr_impl_load(&map->sequence);
	struct clockcorr_impl_time result = {0, 0, 0};
	int place = clockcorr_impl_place(clock), error;

	if (place < 0)
		return -EINVAL;
	error = clockcorr_impl_by_entry(map, sequence - 1, place, ticks, &result);
	if (!clockcorr_impl_has_whole_bounds(clockcorr_impl_entry_at(map, sequence - 1)))
		error = -EBADMSG;
	if (__builtin_expect(error || clockcorr_impl_load(&map->sequence) != sequence, 0)) {
		struct clockcorr_impl_time found = {0, 0, 0};

		error = clockcorr_impl_slowly(page, place, ticks, &found);
		if (error)
			return error;
		result = found;
	}
	*ns = (int64_t)(result.ns + page->shifts[place]);
	if (bound_ns)
		*bound_ns = result.bound_ns;
	if (extrapolated)
		*extrapolated = result.extrapolated;
	return 0;
}

static inline int clockcorr_time(struct clockcorr *page, clockid_t clock, uint64_t ticks,
				 int64_t *ns, uint64_t *bound_ns)
{
	return clockcorr_time_marked(page, clock, ticks, ns, bound_ns, NULL);
}

/* ---- Surviving a file that is cut short ---- */

#define CLOCKCORR_IMPL_MOST_PAGES 256
/* Linux's values, which a strict -std= hides. */
#define CLOCKCORR_IMPL_MAP_ANONYMOUS 0x20
#define CLOCKCORR_IMPL_SA_ONSTACK 0x08000000
#define CLOCKCORR_IMPL_SA_RESTART 0x10000000
#define CLOCKCORR_IMPL_SA_NODEFER 0x40000000
#define CLOCKCORR_IMPL_SA_RESETHAND 0x80000000u

/* Each source file that opens pages has its own, and its own handler. */
struct clockcorr_impl_guards {
	void *maps[CLOCKCORR_IMPL_MOST_PAGES];
	struct sigaction previous;
	/* With SA_RESETHAND, the earlier handler gets one signal, and the default action the rest. */
	int is_installed, has_passed_on;
};

static inline struct clockcorr_impl_guards *clockcorr_impl_own_guards(void)
{
	static struct clockcorr_impl_guards guards;

	return &guards;
}

static inline int clockcorr_impl_map_zeros(void *map)
{
	return mmap(map, sizeof(struct clockcorr_impl_page), PROT_READ,
		    MAP_PRIVATE | MAP_FIXED | CLOCKCORR_IMPL_MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static inline void clockcorr_impl_on_sigbus(int number, siginfo_t *info, void *context)
{
	struct clockcorr_impl_guards *guards = clockcorr_impl_own_guards();
	const struct sigaction *previous = &guards->previous;

	for (int i = 0; info->si_code == BUS_ADRERR && i < CLOCKCORR_IMPL_MOST_PAGES; i++) {
		void *map = __atomic_load_n(&guards->maps[i], __ATOMIC_SEQ_CST);
		uintptr_t offset = (uintptr_t)info->si_addr - (uintptr_t)map;

		if (map && offset < sizeof(struct clockcorr_impl_page) &&
		    clockcorr_impl_map_zeros(map))
			return;
	}
	if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN) {
		sigaction(number, previous, NULL);
		raise(number);
	} else if (((unsigned)previous->sa_flags & CLOCKCORR_IMPL_SA_RESETHAND) &&
		   __atomic_exchange_n(&guards->has_passed_on, 1, __ATOMIC_SEQ_CST)) {
		signal(number, SIG_DFL);
		raise(number);
	} else if (previous->sa_flags & SA_SIGINFO) {
		previous->sa_sigaction(number, info, context);
	} else {
		previous->sa_handler(number);
	}
}

/* Returns the mapping's place among the guards, or NULL if they are all taken. */
static inline void **clockcorr_impl_guard(void *map)
{
	struct clockcorr_impl_guards *guards = clockcorr_impl_own_guards();

	if (!__atomic_exchange_n(&guards->is_installed, 1, __ATOMIC_SEQ_CST)) {
		struct sigaction action;

		/* The earlier handler runs inside this one, and must find the signals blocked that
		 * it asked for.
		 */
		memset(&action, 0, sizeof action);
		sigaction(SIGBUS, NULL, &action);
		action.sa_sigaction = clockcorr_impl_on_sigbus;
		action.sa_flags &= CLOCKCORR_IMPL_SA_NODEFER | CLOCKCORR_IMPL_SA_RESTART;
		action.sa_flags |= SA_SIGINFO | CLOCKCORR_IMPL_SA_ONSTACK;
		sigaction(SIGBUS, &action, &guards->previous);
	}
	for (int i = 0; i < CLOCKCORR_IMPL_MOST_PAGES; i++) {
		void *unused = NULL;

		if (__atomic_compare_exchange_n(&guards->maps[i], &unused, map, 0, __ATOMIC_SEQ_CST,
						__ATOMIC_SEQ_CST))
			return &guards->maps[i];
	}
	return NULL;
}

/* ---- Opening ---- */

/* Returns a descriptor of a whole page of this version and this boot, or -errno. */
static inline int clockcorr_impl_open_file(const struct clockcorr *page)
{
	/* A named pipe must not hold the reader up. */
	int file = open(page->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), error;
	struct clockcorr_impl_identity found;
	struct stat status;

	if (file < 0)
		return -errno;
	if (pread(file, &found, sizeof found, 0) != (ssize_t)sizeof found ||
	    found.magic != page->identity.magic)
		error = EBADMSG;
	else if (found.version != CLOCKCORR_IMPL_VERSION)
		error = ENOTSUP;
	else if (fstat(file, &status) || status.st_size < (off_t)sizeof(struct clockcorr_impl_page))
		error = EBADMSG;
	else if (memcmp(found.boot, page->identity.boot, sizeof found.boot))
		error = ENXIO;
	else
		return file;
	close(file);
	return -error;
}

/* Maps what is at the path now in the place of the page, at most every 20 ms. Returns whether it
 * did.
 */
static inline int clockcorr_impl_reopen(struct clockcorr *page)
{
	int64_t now_ns, due_ns = __atomic_load_n(&page->next_attempt_ns, __ATOMIC_RELAXED);
	int file, callers_errno = errno;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ns = now.tv_sec * 1000000000 + now.tv_nsec;
	if (now_ns < due_ns ||
	    !__atomic_compare_exchange_n(&page->next_attempt_ns, &due_ns, now_ns + 20000000, 0,
					 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		return 0;
	file = clockcorr_impl_open_file(page);
	if (file >= 0) {
		/* A failed MAP_FIXED may have left nothing mapped there. */
		if (mmap(page->map, sizeof *page->map, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) ==
		    MAP_FAILED)
			clockcorr_impl_map_zeros(page->map);
		close(file);
	}
	errno = callers_errno;
	return file >= 0;
}

/* The process may change its working folder, so the path is made absolute. Returns 0 or -errno. */
static inline int clockcorr_impl_keep_path(struct clockcorr *page, const char *path)
{
	size_t used = 0, length = strlen(path);

	if (length == 0)
		return -ENOENT;
	if (path[0] != '/') {
		if (!getcwd(page->path, sizeof page->path))
			return -errno;
		used = strlen(page->path);
		page->path[used++] = '/';
	}
	if (used + length >= sizeof page->path)
		return -ENAMETOOLONG;
	memcpy(page->path + used, path, length + 1);
	return 0;
}

/* Returns 0 or -errno. */
static inline int clockcorr_impl_read_identity(struct clockcorr_impl_identity *identity)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	int fields;

	if (!file)
		return -errno;
	memcpy(&identity->magic, CLOCKCORR_IMPL_MAGIC, sizeof identity->magic);
	fields = fscanf(file, "%39s", identity->boot);
	fclose(file);
	return fields == 1 ? 0 : -EIO;
}

/* Returns 0 or -errno. The offsets that /proc shows are those for the process's children. */
static inline int clockcorr_impl_read_shifts(uint64_t *shifts)
{
	char own[32] = "", childrens[32] = "", name[16];
	long long seconds, ns;
	FILE *file;

	/* A kernel without time namespaces still has the others. */
	if (readlink("/proc/self/ns/time", own, sizeof own - 1) < 0)
		return readlink("/proc/self/ns/mnt", own, sizeof own - 1) < 0 ? -errno : 0;
	/* The initial one, PROC_TIME_INIT_INO. */
	if (!strcmp(own, "time:[4026531834]"))
		return 0;
	if (readlink("/proc/self/ns/time_for_children", childrens, sizeof childrens - 1) < 0 ||
	    strcmp(own, childrens))
		return -ENOENT;
	file = fopen("/proc/self/timens_offsets", "re");
	if (!file)
		return -errno;
	while (fscanf(file, "%15s %lld %lld", name, &seconds, &ns) == 3) {
		uint64_t shift = (uint64_t)seconds * 1000000000u + (uint64_t)ns;

		/* Linux 5.6 printed the clocks' ids. */
		if (!strcmp(name, "monotonic") || !strcmp(name, "1"))
			shifts[1] = shifts[2] = shift;
		else if (!strcmp(name, "boottime") || !strcmp(name, "7"))
			shifts[3] = shift;
	}
	fclose(file);
	return 0;
}

/* Returns 0 or -errno. */
static inline int clockcorr_impl_map(struct clockcorr *page)
{
	int file = clockcorr_impl_open_file(page), error;
	void *map;

	if (file < 0)
		return file;
	map = mmap(NULL, sizeof *page->map, PROT_READ, MAP_SHARED, file, 0);
	error = errno;
	close(file);
	if (map == MAP_FAILED)
		return -error;
	page->map = (struct clockcorr_impl_page *)map;
	page->guard = clockcorr_impl_guard(map);
	return page->guard ? 0 : -EMFILE;
}

static inline struct clockcorr *clockcorr_open(const char *path)
{
	struct clockcorr *page = (struct clockcorr *)calloc(1, sizeof *page);
	int error;

	if (!page)
		return NULL;
	error = clockcorr_impl_keep_path(page, path);
	if (!error)
		error = clockcorr_impl_read_shifts(page->shifts);
	if (!error)
		error = clockcorr_impl_read_identity(&page->identity);
	if (!error)
		error = clockcorr_impl_map(page);
	if (!error)
		return page;
	clockcorr_close(page);
	errno = -error;
	return NULL;
}

static inline void clockcorr_close(struct clockcorr *page)
{
	if (!page)
		return;
	if (page->guard)
		__atomic_store_n(page->guard, (void *)NULL, __ATOMIC_SEQ_CST);
	if (page->map)
		munmap(page->map, sizeof *page->map);
	free(page);
}

#endif
