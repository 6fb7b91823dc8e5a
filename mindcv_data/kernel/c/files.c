/* Reading a task's files. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel.h"

enum { LARGEST_FILE = 1 << 26 }; /* Python reads a larger one, or refuses it */

/* 0 for a file that is left to Python. */
size_t file_size(const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE)
        return 0;
    return (size_t)status.st_size;
}

/* `into` has room for one byte more, which shows whether the file has grown since its size was taken. */
bool read_file(const char *path, char *into, size_t size) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const bool is_whole = read(file, into, size + 1) == (ssize_t)size;
    into[size] = 0;
    close(file);
    return is_whole;
}
