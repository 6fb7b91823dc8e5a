/* The Python module. Each function turns its arguments into plain structures, and then works without the GIL.
   _native.pyi describes them. A call's list `kept` holds all that those structures point to. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>

#include "jpeg.h"

enum { MOST_FACTOR = 1 << 20 }; /* of a blend: a larger one gives the same black and white, but could overflow */

static void *refuse(const char *what) {
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "the kernel cannot take %s", what);
    return NULL;
}

/* Takes over a new reference, or passes a failure on. */
static PyObject *keep(PyObject *kept, PyObject *object) {
    const bool failed = !object || PyList_Append(kept, object);
    Py_XDECREF(object);
    return failed ? NULL : object;
}

static void *allocate(PyObject *kept, size_t count, size_t size) {
    PyObject *memory = keep(kept, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * size + 1)));
    return memory ? memset(PyByteArray_AS_STRING(memory), 0, count * size) : NULL;
}

/* The items of a list, and room for a structure of `size` bytes for each. */
static void *for_each(PyObject *kept, PyObject *list, size_t size, PyObject ***items, size_t *count) {
    PyObject *tuple = keep(kept, PySequence_Tuple(list));
    if (!tuple)
        return NULL;
    *items = PySequence_Fast_ITEMS(tuple), *count = (size_t)PyTuple_GET_SIZE(tuple);
    return allocate(kept, *count, size);
}

static bool is_tuple(PyObject *object) { return PyTuple_Check(object) || refuse("anything but a tuple here"); }

/* A contiguous, aligned array whose items have one of these struct codes. */
static const Py_buffer *memory_of(PyObject *kept, PyObject *object, const char *formats, bool written) {
    PyObject *view = keep(kept, PyMemoryView_FromObject(object));
    const Py_buffer *buffer = view ? PyMemoryView_GET_BUFFER(view) : NULL;
    if (!buffer || !PyBuffer_IsContiguous(buffer, 'C') || (written && buffer->readonly) || !buffer->format[0] ||
        buffer->format[1] || !strchr(formats, buffer->format[0]) || (uintptr_t)buffer->buf % (size_t)buffer->itemsize)
        return refuse("an array of this type or layout");
    return buffer;
}

/* The last three of an array's `dimensions`. */
static bool as_array(const Py_buffer *buffer, int dimensions, Array *array) {
    if (!buffer || buffer->ndim != dimensions)
        return refuse("an array with this number of dimensions");
    *array = (Array){.data = buffer->buf, .item = (int)buffer->itemsize};
    for (int n = 0; n < 3; n++) {
        const Py_ssize_t side = buffer->shape[dimensions - 3 + n];
        array->shape[n] = side > MOST_SIDE ? -1 : (int)side; /* which fits nothing */
    }
    return true;
}

static bool as_pixels(Array array, Pixels *pixels) {
    const int height = array.shape[0], width = array.shape[1], channels = array.shape[2];
    if (!size_fits(height, width) || (channels != 1 && channels != 3))
        return refuse("pixels of this shape");
    const size_t stride = (size_t)width * channels;
    const Box all = {0, 0, height, width};
    *pixels = (Pixels){array.data, array.data + stride * height, stride, height, width, channels, all};
    return true;
}

static bool as_book(PyObject *kept, PyObject *object, Book *book) {
    const Py_buffer *memory = memory_of(kept, object, "B", true);
    if (!memory || (uintptr_t)memory->buf % sizeof *book->words)
        return refuse("this book");
    *book = (Book){memory->buf, (size_t)memory->len / MARKS_SIZE};
    return true;
}

static bool parse_window(PyObject *tuple, Window *w) {
    const char *mode;
    if (!is_tuple(tuple) ||
        !PyArg_ParseTuple(tuple, "sp(iiii)(ddi)(ddi)", &mode, &w->antialias, &w->box.top, &w->box.left, &w->box.rows,
                          &w->box.columns, &w->down.start, &w->down.step, &w->down.length, &w->across.start,
                          &w->across.step, &w->across.length))
        return false;
    w->cubic = !strcmp(mode, "bicubic");
    return w->cubic || !strcmp(mode, "bilinear") || refuse("this interpolation");
}

static bool parse_instruction(PyObject *kept, PyObject *tuple, Instruction *step) {
    static const char *const verbs[] = { /* in the order of Verb */
        "resize", "crop", "hflip", "vflip", "warp",
        "look_up", "brightness", "contrast", "autocontrast", "equalize", "color", "hue", "blur", "sharpness",
        "scale_hsv", "reverse_channels",
        "join", "store",
    };
    const char *name = is_tuple(tuple) && PyTuple_GET_SIZE(tuple) ? PyUnicode_AsUTF8(PyTuple_GET_ITEM(tuple, 0)) : NULL;
    while (name && step->verb < STORE && strcmp(name, verbs[step->verb]))
        step->verb++;
    if (!name || strcmp(name, verbs[step->verb]))
        return refuse("this instruction");
    PyObject *values;
    const Py_buffer *table;
    Affine *a = &step->affine;
    Box *box = &step->crop.box;
    float *gains = step->gains;
    double *m = step->warp.matrix;
    uint8_t *fill = step->verb == CROP ? step->crop.fill : step->warp.fill;
    switch (step->verb) {
    case RESIZE:
        return PyArg_ParseTuple(tuple, "sO", &name, &values) && parse_window(values, &step->window);
    case LOOK_UP:
        if (!PyArg_ParseTuple(tuple, "sO", &name, &values) || !(table = memory_of(kept, values, "B", false)))
            return false;
        step->values.data = table->buf;
        return table->len == 256 || refuse("a table of this length");
    case BLUR:
        if (!PyArg_ParseTuple(tuple, "sO", &name, &values) || !(table = memory_of(kept, values, "h", false)))
            return false;
        step->values = (Array){.data = table->buf, .shape = {(int)(table->len / 2)}};
        return (table->len && table->len % 4 == 0 && table->len <= 2 * MOST_BLUR_TAPS) || refuse("these weights");
    case BRIGHTNESS:
    case CONTRAST:
    case COLOR:
    case HUE:
    case SHARPNESS:
        if (!PyArg_ParseTuple(tuple, "sf", &name, &step->factor))
            return false;
        step->factor = fmaxf(-MOST_FACTOR, fminf(step->factor, MOST_FACTOR));
        return true;
    case WARP:
        return PyArg_ParseTuple(tuple, "sp(dddddd)(bbb)", &name, &step->warp.cubic, m, m + 1, m + 2, m + 3, m + 4,
                                m + 5, fill, fill + 1, fill + 2);
    case STORE:
        return PyArg_ParseTuple(tuple, "s|(fff)(fff)", &name, a->shift, a->shift + 1, a->shift + 2, a->scale,
                                a->scale + 1, a->scale + 2);
    case CROP:
        return PyArg_ParseTuple(tuple, "s(iiii)(bbb)", &name, &box->top, &box->left, &box->rows, &box->columns, fill,
                                fill + 1, fill + 2);
    case SCALE_HSV:
        if (!PyArg_ParseTuple(tuple, "s(fff)", &name, gains, gains + 1, gains + 2))
            return false;
        for (int n = 0; n < 3; n++)
            if (!(gains[n] >= 0 && gains[n] <= 2))
                return refuse("these gains");
        return true;
    default:
        return PyArg_ParseTuple(tuple, "s", &name);
    }
}

static bool parse_view(PyObject *kept, PyObject *tuple, int dimensions, View *view, const Py_buffer **out) {
    PyObject *list, *array, **items;
    if (!is_tuple(tuple) || !PyArg_ParseTuple(tuple, "pOO", &view->grey, &list, &array) ||
        !as_array(*out = memory_of(kept, array, "Bef", true), dimensions, &view->out) ||
        !(view->instructions = for_each(kept, list, sizeof(Instruction), &items, &view->count)))
        return false;
    for (size_t n = 0; n < view->count; n++)
        if (!parse_instruction(kept, items[n], &view->instructions[n]))
            return false;
    return (view->out.shape[0] > 0 && view->out.shape[1] > 0 && view->out.shape[2] > 0) || refuse("this output");
}

static bool parse_job(PyObject *kept, PyObject *tuple, Job *job) {
    PyObject *image, *list, **items;
    const Py_buffer *source, *out;
    Array array;
    if (!is_tuple(tuple) || !PyArg_ParseTuple(tuple, "OiiO", &image, &job->orientation, &job->shrink, &list) ||
        !(source = memory_of(kept, image, "B", false)) ||
        !(job->views = for_each(kept, list, sizeof(View), &items, &job->count)))
        return false;
    for (size_t n = 0; n < job->count; n++)
        if (!parse_view(kept, items[n], 3, &job->views[n], &out))
            return false;
    if (source->ndim != 1)
        return as_array(source, 3, &array) && as_pixels(array, &job->pixels);
    if (job->shrink < 1 || 8 % job->shrink)
        return refuse("this scale");
    job->file = source->buf, job->size = (size_t)source->len;
    return job->file || refuse("a file at no address");
}

static PyObject *py_run(PyObject *kept, PyObject *arguments) {
    PyObject *list, *flag, *slots, **items, *failed;
    const Py_buffer *stop;
    size_t count;
    Job *jobs;
    Book book;
    if (!PyArg_ParseTuple(arguments, "OOO", &list, &flag, &slots) || !(stop = memory_of(kept, flag, "B", false)) ||
        !as_book(kept, slots, &book) ||
        !(jobs = for_each(kept, list, sizeof(Job), &items, &count)) || !(failed = keep(kept, PyList_New(0))))
        return NULL;
    for (size_t n = 0; n < count; n++)
        if (!parse_job(kept, items[n], &jobs[n]))
            return NULL;
    Py_BEGIN_ALLOW_THREADS;
    Scratch scratch = {.book = book};
    for (size_t n = 0; n < count && !(stop->len && __atomic_load_n((uint8_t *)stop->buf, __ATOMIC_RELAXED)); n++)
        jobs[n].done = run_job(&jobs[n], &scratch);
    release(&scratch);
    Py_END_ALLOW_THREADS;
    for (size_t n = 0; n < count; n++)
        if (!jobs[n].done && !keep(failed, PyLong_FromSize_t(n)))
            return NULL;
    return Py_NewRef(failed);
}

static PyObject *py_run_alike(PyObject *kept, PyObject *arguments) {
    PyObject *images, *tuple;
    const Py_buffer *source, *out;
    Array array;
    Pixels pixels;
    View view = {0};
    if (!PyArg_ParseTuple(arguments, "OO", &images, &tuple) ||
        !as_array(source = memory_of(kept, images, "B", false), 4, &array) || !as_pixels(array, &pixels) ||
        !parse_view(kept, tuple, 4, &view, &out))
        return NULL;
    const Py_ssize_t count = source->shape[0];
    bool done = count == out->shape[0];
    Py_BEGIN_ALLOW_THREADS;
    Scratch scratch = {0};
    for (Py_ssize_t n = 0; done && n < count; n++) {
        pixels.data = array.data + n * (source->len / count), pixels.end = pixels.data + source->len / count;
        view.out.data = (uint8_t *)out->buf + n * (out->len / count);
        done = run_view(&pixels, &view, &scratch);
    }
    release(&scratch);
    Py_END_ALLOW_THREADS;
    return PyBool_FromLong(done);
}

static PyObject *py_mix(PyObject *kept, PyObject *arguments) {
    PyObject *images, *list, **items;
    const Py_buffer *batch;
    Array array;
    size_t count;
    Mix *mixes;
    if (!PyArg_ParseTuple(arguments, "OO", &images, &list) ||
        !as_array(batch = memory_of(kept, images, "f", true), 4, &array) ||
        !(mixes = for_each(kept, list, sizeof(Mix), &items, &count)))
        return NULL;
    if (count != (size_t)batch->shape[0] || array.shape[0] < 1 || !size_fits(array.shape[1], array.shape[2]))
        return refuse("a batch of this shape");
    for (Mix *mix = mixes; mix < mixes + count; mix++) {
        PyObject *tuple = items[mix - mixes];
        Box *box = &mix->box;
        if (!is_tuple(tuple) ||
            !PyArg_ParseTuple(tuple, "d|iiii", &mix->own, &box->top, &box->left, &box->rows, &box->columns))
            return NULL;
        mix->cut = PyTuple_GET_SIZE(tuple) > 1;
    }
    bool done = true;
    Py_BEGIN_ALLOW_THREADS;
    Scratch scratch = {0};
    for (size_t first = 0; done && first < count / 2; first++) {
        const size_t last = count - 1 - first, size = (size_t)batch->len / count / sizeof(float);
        float *values = batch->buf;
        done = exchange(values + first * size, values + last * size, array.shape, mixes[first], mixes[last], &scratch);
    }
    release(&scratch);
    Py_END_ALLOW_THREADS;
    return done ? Py_NewRef(Py_None) : refuse("a box outside the image");
}

static PyObject *py_read_files(PyObject *kept, PyObject *arguments) {
    PyObject *list, **items, *files;
    size_t count;
    struct {
        const char *path;
        size_t size;
        char *bytes;
        bool was_read;
    } *wanted;
    if (!PyArg_ParseTuple(arguments, "O", &list) || !(wanted = for_each(kept, list, sizeof *wanted, &items, &count)) ||
        !(files = keep(kept, PyList_New(0))))
        return NULL;
    for (size_t n = 0; n < count; n++) {
        PyObject *encoded;
        if (!PyUnicode_FSConverter(items[n], &encoded) || !keep(kept, encoded))
            return NULL;
        wanted[n].path = PyBytes_AS_STRING(encoded);
    }
    Py_BEGIN_ALLOW_THREADS;
    for (size_t n = 0; n < count; n++)
        wanted[n].size = file_size(wanted[n].path);
    Py_END_ALLOW_THREADS;
    for (size_t n = 0; n < count; n++) {
        PyObject *bytes = keep(files, PyBytes_FromStringAndSize(NULL, (Py_ssize_t)wanted[n].size));
        if (!bytes)
            return NULL;
        wanted[n].bytes = PyBytes_AS_STRING(bytes);
    }
    Py_BEGIN_ALLOW_THREADS;
    for (size_t n = 0; n < count; n++)
        wanted[n].was_read = wanted[n].size && read_file(wanted[n].path, wanted[n].bytes, wanted[n].size);
    Py_END_ALLOW_THREADS;
    for (size_t n = 0; n < count; n++)
        if (!wanted[n].was_read)
            PyList_SetItem(files, (Py_ssize_t)n, Py_NewRef(Py_None));
    return Py_NewRef(files);
}

static PyObject *py_header(PyObject *kept, PyObject *arguments) {
    PyObject *data;
    const Py_buffer *file;
    Frame frame;
    if (!PyArg_ParseTuple(arguments, "O", &data) || !(file = memory_of(kept, data, "B", false)))
        return NULL;
    if (!read_header(file->buf, (size_t)file->len, &frame))
        Py_RETURN_NONE;
    return Py_BuildValue("iinnN", frame.height, frame.width, (Py_ssize_t)frame.exif_start, (Py_ssize_t)frame.exif_end,
                         PyBool_FromLong(frame.is_covered));
}

static PyObject *py_marks(PyObject *kept, PyObject *arguments) {
    PyObject *data;
    const Py_buffer *file;
    if (!PyArg_ParseTuple(arguments, "O", &data) || !(file = memory_of(kept, data, "B", false)))
        return NULL;
    Frame frame;
    Walk walk;
    bool is_sound;
    Py_BEGIN_ALLOW_THREADS;
    Scratch scratch = {0};
    is_sound = read_header(file->buf, (size_t)file->len, &frame) &&
               start_walk(file->buf, (size_t)file->len, &frame, &scratch, &walk) && finish_walk(&walk, scratch.book);
    release(&scratch);
    Py_END_ALLOW_THREADS;
    const size_t size = is_sound ? offsetof(Marks, marks) + sizeof(Mark) * (size_t)walk.count : 0;
    return PyBytes_FromStringAndSize((const char *)&walk.marks, (Py_ssize_t)size);
}

static PyObject *py_remember(PyObject *kept, PyObject *arguments) {
    PyObject *data, *slots;
    const Py_buffer *stored;
    Book book;
    if (!PyArg_ParseTuple(arguments, "OO", &data, &slots) || !(stored = memory_of(kept, data, "B", false)) ||
        !as_book(kept, slots, &book))
        return NULL;
    Marks marks = {0};
    if (stored->len)
        memcpy(&marks, stored->buf, stored->len < MARKS_SIZE ? (size_t)stored->len : MARKS_SIZE);
    remember(book, &marks);
    Py_RETURN_NONE;
}

static PyObject *py_unfilter(PyObject *kept, PyObject *arguments) {
    PyObject *array;
    const Py_buffer *filtered;
    int step;
    if (!PyArg_ParseTuple(arguments, "Oi", &array, &step) || !(filtered = memory_of(kept, array, "B", true)))
        return NULL;
    if (filtered->ndim != 2 || !filtered->len || step < 1 || step > MOST_PIXEL_BYTES)
        return refuse("rows of this shape");
    const size_t height = (size_t)filtered->shape[0], length = (size_t)filtered->shape[1] - 1;
    bool done;
    Py_BEGIN_ALLOW_THREADS;
    Scratch scratch = {0};
    done = unfilter(filtered->buf, height, length, (size_t)step, &scratch);
    release(&scratch);
    Py_END_ALLOW_THREADS;
    return PyBool_FromLong(done);
}

#define WITH_KEPT(name)                                                                                                \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), PyObject *arguments) {                                   \
        PyObject *kept = PyList_New(0), *result = kept ? py_##name(kept, arguments) : NULL;                            \
        Py_XDECREF(kept);                                                                                              \
        return result;                                                                                                 \
    }
WITH_KEPT(run)
WITH_KEPT(run_alike)
WITH_KEPT(mix)
WITH_KEPT(read_files)
WITH_KEPT(header)
WITH_KEPT(marks)
WITH_KEPT(remember)
WITH_KEPT(unfilter)

#define METHOD(name) {#name, call_##name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {
    METHOD(run), METHOD(run_alike), METHOD(mix), METHOD(read_files), METHOD(header), METHOD(marks), METHOD(remember),
    METHOD(unfilter), {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    const char *wish = getenv("MINDCV_DATA_KERNEL");
    if (vector_rows() && !(wish && !strcmp(wish, "portable")))
        rows = vector_rows();
    prepare_warps();
    prepare_values();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "instruction_set", rows->name))
        Py_CLEAR(module);
    return module;
}
