/* Reading a task's files. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel.h"

/* Reads files into `room`, one after another, and returns how many were dealt with before it was full: at least one.
   A length of 0 means that the file could not be read, or is larger than all the room. */
size_t read_files(const char *const *paths, size_t count, uint8_t *room, size_t size, size_t *lengths) {
    size_t used = 0;
    for (size_t n = 0; n < count; n++) {
        lengths[n] = 0;
        const int file = open(paths[n], O_RDONLY | O_CLOEXEC);
        if (file < 0)
            continue;
        struct stat status;
        const size_t length = fstat(file, &status) || (uint64_t)status.st_size > size ? 0 : (size_t)status.st_size;
        const bool full = length > size - used;
        if (!full && read(file, room + used, length) == (ssize_t)length)
            used += lengths[n] = length;
        close(file);
        if (full)
            return n;
    }
    return count;
}
