# shellcheck shell=bash
# Finds or installs RabbitMQ, and sets up its OAuth 2 plugin. Sourced after common.sh.

# Prints a PATH on which RabbitMQ's own scripts come first. Debian and conda put wrappers in front
# of them that switch to another user or cookie.
rabbitmq_path() {
    local conda=${cache:?}/rabbitmq-4.2 debian=$cache/rabbitmq-debian bin scripts
    if [[ -n ${AMQP_BROKER_BIN-} ]]; then
        bin=$AMQP_BROKER_BIN
    elif have rabbitmq-server; then
        bin=$(dirname "$(command -v rabbitmq-server)")
    elif [[ -x $conda/bin/rabbitmq-server ]]; then
        bin=$conda/bin
    elif [[ -x /usr/lib/rabbitmq/bin/rabbitmq-server ]]; then
        bin=/usr/bin
    elif conda_install "$conda" 'rabbitmq-server=4.2'; then
        bin=$conda/bin
    elif [[ -d $debian ]] || unpack_debian_rabbitmq "$debian"; then
        bin=$debian/usr/bin
    else
        die "RabbitMQ is missing. Put rabbitmq-server on PATH (\`brew install rabbitmq\`, or see" \
            "https://www.rabbitmq.com/docs/download), or install micromamba and run this again."
    fi
    for scripts in "$bin/../lib/rabbitmq/sbin" "$bin/../lib/rabbitmq/bin" "$bin"; do
        [[ -x $scripts/rabbitmq-server ]] && break
    done
    echo "$scripts:$bin:$PATH"
}

# Unpacks Debian's packages into a folder. Installing them would start system services.
unpack_debian_rabbitmq() (
    have apt-get || exit
    say "Unpacking Debian's rabbitmq-server into $1"
    rm -rf "$1.part"
    mkdir -p "$1.part" && cd "$1.part" || exit
    apt-cache show rabbitmq-server >/dev/null 2>&1 || as_root apt-get update -qq >&2 || exit
    apt-get install --simulate --no-install-recommends rabbitmq-server |
        awk '$1 == "Inst" && $2 ~ /^(erlang|rabbitmq)/ { print $2 }' |
        xargs apt-get download -qq >&2 || exit
    for package in ./*.deb; do
        dpkg-deb --extract "$package" . && rm "$package" || exit
    done
    # Erlang's launcher names the folder that the package would have been installed in.
    if [[ -e usr/lib/erlang/bin/erl ]]; then
        sed -i --follow-symlinks "s|/usr/lib/erlang|$1&|" usr/lib/erlang/bin/erl || exit
    fi
    mkdir -p usr/bin && mv "$1.part" "$1"
)

# Has the node in a folder also accept OAuth 2 tokens that are signed with the tests' key.
accept_test_tokens() {
    local key settings
    key=$(printf 'a key for tests, which is no secret' | base64 | tr '+/' '-_' | tr -d =)
    settings=$(<"$1/rabbitmq.config")
    cat >"$1/rabbitmq.config" <<END
[{rabbitmq_auth_backend_oauth2, [{resource_server_id, <<"rabbitmq">>}, {key_config, [{signing_keys,
    #{<<"test">> => {map, #{<<"kty">> => <<"oct">>, <<"alg">> => <<"HS256">>, <<"k">> => <<"$key">>}}}}]}]},
 {rabbit, [{auth_backends, [rabbit_auth_backend_internal, rabbit_auth_backend_oauth2]},
    ${settings#'[{rabbit, ['}
END
    settings=$(<"$1/plugins")
    echo "[rabbitmq_auth_backend_oauth2, ${settings#'['}" >"$1/plugins"
}
