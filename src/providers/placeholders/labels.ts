/** The labels on what usher makes in the placeholder namespace. */

export const ORDER_LABEL = 'kueue-usher.dev/order';
/** The index of a placeholder's pod set, or of its slice, in an order that has several. */
export const POD_SET_LABEL = 'kueue-usher.dev/pod-set';
/** On a marker: the order that it keeps from its node. */
export const MARKER_LABEL = 'kueue-usher.dev/marks';
export const HOSTNAME = 'kubernetes.io/hostname';
/** On the job's pods, it names the gang whose machines were held for them. */
export const PLACED_ANNOTATION = 'kueue-usher.dev/order';
