/* Opens a page, and then touches a mapping of its own past the end of the file. With the second
 * argument "handled" it has a handler for that, which exits with 7. With "once" it has one with
 * SA_RESETHAND and SA_NODEFER, which prints a line and returns. That handler exits with 1 if it is
 * called twice, or with other signals blocked than it asked for.
 */
#include <clockcorr.h>

static void leave(int number)
{
	_exit(number == SIGBUS ? 7 : 1);
}

static void report(int number)
{
	static volatile sig_atomic_t calls;
	sigset_t blocked;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	if (calls++ || sigismember(&blocked, number) || !sigismember(&blocked, SIGUSR1) ||
	    write(STDOUT_FILENO, "reported\n", 9) < 0)
		_exit(1);
}

static void report_once(void)
{
	struct sigaction action;

	memset(&action, 0, sizeof action);
	action.sa_handler = report;
	action.sa_flags = (int)(SA_RESETHAND | SA_NODEFER);
	sigaddset(&action.sa_mask, SIGUSR1);
	sigaction(SIGBUS, &action, NULL);
}

int main(int argc, char **argv)
{
	int file = open("empty", O_RDWR | O_CREAT, 0600);
	const volatile char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);

	if (argc > 2 && !strcmp(argv[2], "once"))
		report_once();
	else if (argc > 2)
		signal(SIGBUS, leave);
	if (argc < 2 || !clockcorr_open(argv[1]))
		return 1;
	return *beyond;
}
