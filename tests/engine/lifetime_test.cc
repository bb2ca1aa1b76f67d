// The handles that hold other handles. api_test.cc has the rest, and tests/c_api a consumer's.
#include <algorithm>
#include <array>
#include <optional>

#include "tests/engine/fixture.h"

namespace sluice::test {
namespace {

TEST(Lifetimes, ACopierAndWhatItWasMadeFromGoInAnyOrder) {
  const Scratch scratch;
  append(ok(ok(Engine::start()).create(scratch / "source")), {"a", "b"});
  std::array order = {0, 1, 2, 3};
  do {
    std::optional<Engine> engine = ok(Engine::start({.cpus = workers(1)}));
    std::optional<Stream> source = ok(engine->open(scratch / "source", {.read_only = true}));
    std::optional<Stream> destination = ok(engine->create(scratch / "destination"));
    std::optional<Copier> copier = ok(Copier::start(*source, *destination));
    const Slice on_its_way = ok(copier->next());
    for (const int number : order) {
      if (number == 0) engine.reset();
      if (number == 1) source.reset();
      if (number == 2) destination.reset();
      if (number == 3) copier.reset();
      ASSERT_TRUE(!copier || ok(copier->next()).caught_up());
    }
    ASSERT_EQ(on_its_way.records().back().body(), "b");
    ASSERT_EQ(read_bodies(ok(ok(Engine::start()).open(scratch / "destination"))),
              (Strings{"a", "b"}));
    std::filesystem::remove_all(scratch / "destination");
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace sluice::test
