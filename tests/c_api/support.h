// What the tests in C share. A failed check ends the process.
#pragma once

#include <stdbool.h>

#include "sluice/c.h"

#define CHECK(...) check_true((__VA_ARGS__) != 0, #__VA_ARGS__, __FILE__, __LINE__)
#define OK(call) check_error(call, 0, "", __FILE__, __LINE__)
// The call fails with `code`, and its message holds `words`.
#define FAILS(code, words, call) check_error(call, code, words, __FILE__, __LINE__)
#define CHECK_TEXT(got, wanted) check_text(got, wanted, __FILE__, __LINE__)

// A pointer to a growing struct with these fields, which lasts to the end of the block.
#define SIZED(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})

void check_true(bool holds, const char* condition, const char* file, int line);
void check_error(sluice_error* error, int code, const char* words, const char* file, int line);
void check_text(const char* got, const char* wanted, const char* file, int line);

// Moves to a new directory, until the other removes it.
void enter_scratch(void);
void remove_scratch(void);

sluice_bytes text(const char* string);
bool same(sluice_bytes bytes, const char* string);

// A record for each character: its body and key are that character, its tag is "vowel" or "other",
// and its time is the character's code.
sluice_batch* batch_of(const char* letters);
void append_and_free(const sluice_stream* stream, sluice_batch* batch);
void append_letters(const sluice_stream* stream, const char* letters);

// The bodies, end to end. The text lasts until the next call.
const char* drain(sluice_reader* reader);
const char* read_letters(const sluice_stream* stream, const sluice_reader_options* options);
