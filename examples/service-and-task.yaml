# A task asks an application for prices, by its container's name and with a password. It waits while that is stopped.
#
#   troupe run examples/service-and-task.yaml
#   echo a-password | troupe secret set prices
#   curl -d tea http://127.0.0.1:7420/drop/quotes/items
#   troupe values quotes/ask
name: price-list
spec:
  containers:
    - name: prices
      image: busybox
      command: sh
      args: [-c, 'printenv PASSWORD | sed "s,^,/:clerk:," > /tmp/users && exec httpd -f -h /www -c /tmp/users']
      env: [{ name: PASSWORD, fromSecret: prices }]
      files:
        - { filepath: /www/tea, contents: "2.40" }
        - { filepath: /www/coffee, contents: "3.10" }
      healthCheck: { tcp: 80, interval: 1s }
      stopGracePeriod: 0s
---
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: quotes }
spec:
  tasks:
    - { name: items, type: FileDrop }
    - name: ask
      uses: [price-list]
      inputs: [{ name: item, from: items }]
      outputs: [{ name: price }]
      executor:
        image: busybox
        env: [{ name: PASSWORD, fromSecret: prices }]
        script: |
          login=$(printf 'clerk:%s' "$PASSWORD" | base64 | tr -d '\n')
          wget -q -O "$price" --header "Authorization: Basic $login" "http://prices/$(cat "$item")"
