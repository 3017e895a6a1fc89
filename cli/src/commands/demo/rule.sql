INSERT INTO tidings.notification_types (name, attributes)
VALUES ('ProductBelowThreshold', 'productId varchar, unitsInStock int, dateTime timestamp');

INSERT INTO tidings.rules (name, relation, event, condition)
VALUES ('R1', 'products', 'AFTER UPDATE (threshold, unitsInStock)',
        'OLD.unitsInStock >= threshold AND NEW.unitsInStock < threshold');

INSERT INTO tidings.rule_notifications (rule, type, source)
VALUES ('R1', 'ProductBelowThreshold', 'SELECT NEW.productId, NEW.unitsInStock, now()');
