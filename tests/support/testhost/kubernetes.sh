# A cluster of one node. Services are not routed, and limits are not enforced.
bin=$programs/conda/bin data=/data/kubernetes socket=/run/cri.sock node_ip=10.77.0.1
mkdir -p $data /root/.kube /etc/cni/net.d /opt/cni && cd $data
ip link add k0 type veth peer name k1 && ip addr add $node_ip/24 dev k0 && ip link set k0 up && ip link set k1 up
openssl genrsa -out accounts.key 2048 2>/dev/null
echo 'testhost,admin,1,"system:masters"' > tokens.csv
cat > /root/.kube/config <<END
clusters: [{name: c, cluster: {server: "https://$node_ip:6443", certificate-authority: $data/certs/apiserver.crt}}]
users: [{name: u, user: {token: testhost}}]
contexts: [{name: testhost, context: {cluster: c, user: u}}]
current-context: testhost
END
cat > containerd.toml <<END
version = 2
root = "$data/containerd"
state = "/run/cri"
[grpc]
address = "$socket"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/local/pause:latest"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
END
cat > kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$socket
address: $node_ip
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
ln -s /usr/lib/cni /opt/cni/bin
echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true,
    "ipam": {"type": "host-local", "subnet": "10.79.0.0/24"}}]}' > /etc/cni/net.d/10.conflist
mkfifo /dev/kmsg && daemon kmsg sh -c 'exec sleep infinity 3<>/dev/kmsg'
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    # The kubelet wants these machine-wide. It is shown plain files, so the machine's stay as they are.
    echo "${setting#*=}" > "${setting//\//-}" && mount --bind "${setting//\//-}" "/proc/sys/${setting%=*}"
done
daemon etcd "$bin/etcd" --data-dir $data/etcd --unsafe-no-fsync
daemon cri containerd -c $data/containerd.toml
daemon apiserver "$bin/kube-apiserver" --etcd-servers http://127.0.0.1:2379 --cert-dir $data/certs \
    --advertise-address $node_ip --service-cluster-ip-range 10.78.0.0/24 --token-auth-file $data/tokens.csv \
    --service-account-key-file $data/accounts.key --service-account-signing-key-file $data/accounts.key \
    --service-account-issuer https://testhost --disable-admission-plugins ServiceAccount,TaintNodesByCondition \
    --kubelet-preferred-address-types InternalIP
tar -C "$programs/base" -c . | docker import -c 'ENTRYPOINT ["/bin/sleep", "infinity"]' - local/pause >/dev/null
retry test -S $socket
docker save local/pause local/llama.cpp | ctr -a $socket -n k8s.io images import - >/dev/null
retry kubectl get --raw /readyz
daemon controllers "$bin/kube-controller-manager" --kubeconfig /root/.kube/config --leader-elect=false \
    --secure-port 0 --controllers deployment,replicaset,statefulset,garbagecollector
daemon scheduler "$bin/kube-scheduler" --kubeconfig /root/.kube/config --leader-elect=false --secure-port 0
daemon kubelet "$bin/kubelet" --config $data/kubelet.yaml --kubeconfig /root/.kube/config --root-dir $data/kubelet \
    --cert-dir $data/kubelet-certs --node-ip $node_ip --hostname-override testhost
retry kubectl wait --for=condition=Ready node/testhost --timeout 1s
