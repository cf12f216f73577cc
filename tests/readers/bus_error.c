/* Opens a page, and then touches a mapping of its own past the end of the file. With a second
 * argument it has a handler for that, which exits with 7.
 */
#include <clockcorr.h>

static void leave(int number)
{
	_exit(number == SIGBUS ? 7 : 1);
}

int main(int argc, char **argv)
{
	int file = open("empty", O_RDWR | O_CREAT, 0600);
	const volatile char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);

	if (argc > 2)
		signal(SIGBUS, leave);
	if (argc < 2 || !clockcorr_open(argv[1]))
		return 1;
	return *beyond;
}
