# Fleet's commands on Debian 12. docs/reference/kubernetes.md has more.
#
#   docker build --tag fleet:dev [--build-arg CUDA_IMAGE=IMAGE] .

# For GPUs, an image with CUDA 13, cuDNN and NCCL and their headers. It need not be Debian: the
# other stages take only those from it.
ARG CUDA_IMAGE=debian:12

FROM ${CUDA_IMAGE} AS cuda
RUN mkdir -p /export/toolkit /export/lib && if [ -d /usr/local/cuda ]; then \
      cp -RL /usr/local/cuda/bin /usr/local/cuda/include /usr/local/cuda/nvvm /export/toolkit && \
      find /usr/include \( -name 'cudnn*.h' -o -name nccl.h \) \
        -exec cp -L -t /export/toolkit/include {} + && \
      find /usr/local/cuda/lib64/ /usr/lib/x86_64-linux-gnu/ -maxdepth 1 \
        -regex '.*/lib\(cublasLt\|cudnn\|nccl\|nvrtc\)[^/]*\.so\..*' \
        -exec cp -P -t /export/lib {} + ; \
    fi

FROM debian:12 AS build
WORKDIR /src
COPY tools/install-packages.sh tools/
RUN tools/install-packages.sh
COPY --from=cuda /export/toolkit /usr/local/cuda
COPY . .
RUN cmake -S . -B build -G Ninja -DFLEET_BUILD_TESTS=OFF && \
    cmake --build build --parallel "$(nproc)" \
      --target fleet-check fleet-exec fleet-kube fleet-opt fleet-plan fleet-train fleet-translate fleetrun
# The packages of the libraries that the commands load. dpkg knows some with /usr and some without.
RUN ldd build/bin/* | awk '$2 == "=>" { print $3 }' | sort -u | xargs realpath | \
    sed 's,^/usr,*,' | xargs dpkg-query --search | cut -d: -f1 | sort -u >build/packages

FROM debian:12
COPY --from=build /src/build/packages /opt/fleet/packages
RUN apt-get update && \
    xargs apt-get install --yes --no-install-recommends ca-certificates dataset-fashion-mnist tini \
      </opt/fleet/packages && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --uid 1000 --create-home fleet
COPY --from=cuda /export/lib /opt/fleet/cuda
COPY --from=build /src/build/bin /opt/fleet/bin
# Some clusters mount NVIDIA's driver at /usr/local/nvidia.
ENV PATH=/opt/fleet/bin:$PATH \
    LD_LIBRARY_PATH=/opt/fleet/cuda:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
WORKDIR /home/fleet
# Process 1 would ignore SIGTERM.
ENTRYPOINT ["tini", "--"]
CMD ["fleet-train", "--help"]
