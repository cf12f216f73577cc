/* A JIT that puts two functions at one address in turn, and stamps its jitdump with the raw TSC
 * (tools/perf/Documentation/jitdump-specification.txt). It prints the MONOTONIC time between them. */
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

/* loop: dec %rdi; jnz loop; ret */
static const unsigned char spin[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };

static void put(int dump, const void *bytes, size_t size)
{
	if (write(dump, bytes, size) != (ssize_t)size)
		exit(1);
}

static void load_and_run(int dump, void *code, const char *name, uint64_t index)
{
	const uint32_t ids[] = { (uint32_t)getpid(), (uint32_t)getpid() };
	const uint64_t place[] = { (uintptr_t)code, (uintptr_t)code, sizeof spin, index };
	const uint32_t head[] = { 0, (uint32_t)(16 + sizeof ids + sizeof place + strlen(name) + 1 + sizeof spin) };
	const uint64_t stamp = __rdtsc();

	memcpy(code, spin, sizeof spin);
	put(dump, head, sizeof head);
	put(dump, &stamp, sizeof stamp);
	put(dump, ids, sizeof ids);
	put(dump, place, sizeof place);
	put(dump, name, strlen(name) + 1);
	put(dump, spin, sizeof spin);
	((void (*)(uint64_t))code)(500000000);
}

int main(void)
{
	const uint32_t header[] = { 0x4a695444, 1, 40, EM_X86_64, 0, (uint32_t)getpid() };
	const uint64_t stamp_and_flags[] = { __rdtsc(), 1 /* JITDUMP_FLAGS_ARCH_TIMESTAMP */ };
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct timespec between;
	char name[32];
	int dump;

	snprintf(name, sizeof name, "jit-%d.dump", getpid());
	dump = open(name, O_CREAT | O_RDWR, 0644);
	put(dump, header, sizeof header);
	put(dump, stamp_and_flags, sizeof stamp_and_flags);
	/* perf finds the dump by this mapping. */
	if (code == MAP_FAILED || mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
		return 1;
	load_and_run(dump, code, "first_function", 1);
	clock_gettime(CLOCK_MONOTONIC, &between);
	load_and_run(dump, code, "second_function", 2);
	printf("between %ld.%09ld\n", between.tv_sec, between.tv_nsec);
	return close(dump);
}
