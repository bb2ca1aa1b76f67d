#include "server/broker/broker.h"

namespace sluice::server {

void Broker::check_password(const std::string& user, const std::string& password,
                            Clock::time_point deadline,
                            std::move_only_function<void(Admission)> then) {
  if (!users) {
    constexpr std::string_view kGuest = "guest";
    then(user == kGuest && password == kGuest ? std::optional(Login{user}) : std::nullopt);
    return;
  }
  const auto check = [this, user, password, deadline]() -> Admission {
    if (Clock::now() >= deadline) return cli::fail("too many logins are waiting");
    return users->admit(user, password);
  };
  loop.offload(Lane::kPasswords, check, std::move(then));
}

}  // namespace sluice::server
